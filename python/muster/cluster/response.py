"""What came of a request, including that nothing did."""

import ssl
from typing import Any, NamedTuple, Self

import aiohttp

from muster.cluster import nesting

NO_ANSWER = 0
"""The status of a request that timed out or lost its connection. It may have been carried out."""

_LONGEST_RETRY_AFTER = 60


class Response(NamedTuple):
    status: int
    body: bytes
    retry_after: int = 0

    @classmethod
    def received(cls, status: int, body: bytes, retry_after: str) -> Self:
        """The API server gives Retry-After in seconds. A date, or anything else, is ignored."""
        seconds = int(retry_after[:9]) if retry_after.isdecimal() else 0
        return cls(status, body, min(seconds, _LONGEST_RETRY_AFTER))

    @classmethod
    def unanswered(cls, server: str, error: BaseException) -> Self:
        match error:
            case aiohttp.ClientConnectorCertificateError(certificate_error=cause):
                return cls.unanswered(server, cause)
            case aiohttp.ClientConnectorError(os_error=cause):
                return cls.unanswered(server, cause)
            case ssl.SSLCertVerificationError():
                why = f"its certificate is not trusted: {error.verify_message}"
            case aiohttp.ClientPayloadError():
                why = "the connection broke"
            case TimeoutError():
                why = "timed out"
            case _:
                why = str(error) or repr(error)
        return cls(NO_ANSWER, f"no answer from {server}: {why}".encode())

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def json(self) -> Any:
        return nesting.loads(self.body)

    @property
    def message(self) -> str:
        """Why the request failed, in the server's words if it has any."""
        try:
            return str(self.json()["message"])
        except (ValueError, KeyError, TypeError):
            return self.body[:300].decode(errors="replace").strip() or f"HTTP {self.status}"


NOT_SENT = Response(NO_ANSWER, b"not sent: this replica has stopped leading")
