"""What can be asked about usage. It comes from a client, so every field is checked."""

from typing import Annotated, Literal, get_args

from pydantic import AwareDatetime, BaseModel

from muster.config.values import DISTINCT

Every = Literal["hour", "day", "week", "month"]
EVERY: tuple[str, ...] = get_args(Every)

NO_SNAPSHOT = "a snapshot has no usage; ask the cluster that it was taken from"


class Refusal(Exception):
    """`kind` and the message are those of an answer's `error`."""

    def __init__(self, kind: Literal["BadInput", "NotFound", "NotReady"], message: str) -> None:
        super().__init__(message)
        self.kind = kind


class Question(BaseModel):
    since: AwareDatetime
    until: AwareDatetime | None = None
    by: Annotated[list[Literal["queue", "namespace", "user", "flavor"]], DISTINCT] = ["queue"]
    every: Every | None = None
    queue: str | None = None
    namespace: str | None = None
    visible: frozenset[str] | None
    """It has no default, so that to forget it is not to show everything."""
