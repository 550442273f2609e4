"""Puts questions to an engine: the scheduler's, one fed on this machine, or a snapshot's."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from muster.cluster.failures import BadQuestion
from muster.objects import Object


class NotFound(BadQuestion):
    """What the question names does not exist."""


@dataclass(frozen=True)
class Target:
    """Whom to ask, as the command's options say."""

    kubeconfig: Path | None = None
    context: str | None = None
    muster_namespace: str = "muster-system"
    snapshot: Path | None = None
    local: bool = False
    """Do not ask the scheduler."""


class Oracle(Protocol):
    @property
    def namespace(self) -> str:
        """That of the kubeconfig's context, or else `default`."""

    @property
    def source(self) -> str:
        """Where the last answer came from: `scheduler`, `local` or `snapshot`."""

    async def ask(self, question: Object) -> Object:
        """Raises `BadQuestion` or `Unanswerable`. The answer has `source` too."""

    async def find(self, api_version: str, kind: str, namespace: str, name: str) -> Object | None:
        """An object as the user may read it. None if there is none, or they may not."""

    async def namespace_advice(self, namespace: str) -> str:
        """`did you mean ...?` if there is no such namespace, but one like it. Otherwise empty."""

    async def try_out(self, manifest: Object, exists: bool) -> Object | None:
        """The object as the API server would store it, by a dry run that is strict about fields.

        None if there is no server or the user lacks the right. Raises `BadQuestion` if refused.
        """
