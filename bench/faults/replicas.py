"""Plays the chart's Deployment: two replicas with a token in a file, each behind its own proxy."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Self

from muster.sandbox.control_plane import NAMESPACE, ControlPlane
from muster.sandbox.faulty_proxy import FaultyProxy, Seen
from muster.sandbox.scheduler import Muster

_COUNT = 2


@dataclass(frozen=True)
class Replica:
    muster: Muster
    proxy: FaultyProxy


class Replicas:
    """They run while it is entered."""

    def __init__(self, plane: ControlPlane, lease_seconds: int) -> None:
        self.each: list[Replica] = []
        self._plane = plane
        self._lease_seconds = lease_seconds
        self._token_file = plane.folder / "token"
        self._tokens_issued = 0

    def __enter__(self) -> Self:
        self.issue_token()
        with ExitStack() as stack:
            for _ in range(_COUNT):
                proxy = stack.enter_context(FaultyProxy(self._plane))
                muster = Muster(
                    self._plane,
                    *("--lease-duration", str(self._lease_seconds)),
                    kubeconfig=proxy.kubeconfig(self._token_file),
                    forked=True,
                )
                self.each.append(Replica(stack.enter_context(muster), proxy))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def token(self) -> str:
        return self._token_file.read_text()

    def issue_token(self) -> None:
        """Put a new one in the file, as a kubelet does, and revoke the one that was there."""
        old, new = (f"token-{self._tokens_issued + each}" for each in (0, 1))
        api, metadata = self._plane.api, {"name": new, "namespace": NAMESPACE}
        api.create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})
        draft = self._token_file.with_suffix(".new")
        draft.write_text(self._plane.token_for(secret=new))
        draft.replace(self._token_file)
        if self._tokens_issued:
            api.delete("Secret", old, NAMESPACE)
        self._tokens_issued += 1

    def states(self) -> list[str]:
        return sorted(each.muster.get("/readyz")[1].strip() for each in self.each)

    def seen(self, pattern: str) -> list[Seen]:
        return [request for each in self.each for request in each.proxy.seen(pattern)]
