"""A way to the API server that can be cut, which makes a client list everything afresh."""

import select
import socket
import socketserver
import threading
from contextlib import suppress
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from muster.sandbox.control_plane import ControlPlane

_POLL_SECONDS = 0.1


class Relay(socketserver.ThreadingTCPServer):
    """Passes bytes on, so TLS runs from end to end. Use it as a context manager."""

    def __init__(self, plane: ControlPlane) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.is_cut = False
        self._plane = plane

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.is_cut = True
        self.shutdown()
        self.server_close()

    def kubeconfig(self) -> Path:
        """With the rights that the chart gives Muster."""
        file, own = self._plane.kubeconfig_for(), f"https://127.0.0.1:{self.server_address[1]}"
        file.write_text(file.read_text().replace(self._plane.server, own))
        return file

    def finish_request(self, request: object, client_address: object) -> None:
        assert isinstance(request, socket.socket)
        address = ("127.0.0.1", urlsplit(self._plane.server).port)
        with suppress(OSError), socket.create_connection(address) as server:
            other = {request: server, server: request}
            while not self.is_cut:
                for ready in select.select(list(other), [], [], _POLL_SECONDS)[0]:
                    if not (data := ready.recv(1 << 16)):
                        return
                    other[ready].sendall(data)
