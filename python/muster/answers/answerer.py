"""Answers one question from one engine, in the same way wherever that engine is."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import orjson
from pydantic import ValidationError

from muster import _native
from muster.answers import NotFound
from muster.answers.copying import in_copy
from muster.cluster.client import Client
from muster.cluster.failures import BadQuestion, Unanswerable
from muster.config import Pool, Settings, SettingsError
from muster.config.parsing import problem_of
from muster.objects import Object
from muster.usage.answering import prepare
from muster.usage.recorder import Recorder


@dataclass(frozen=True)
class Answerer:
    engine: _native.Engine
    pool: Pool
    client: Client | None = None
    recorder: Recorder | None = None
    time: int | None = None
    """When it is, if not now."""
    room: int | None = None
    """The copy's, as `in_copy` takes it."""

    async def answer(
        self,
        question: Object,
        visible: list[str] | None,
        seconds: float,
        pack: Callable[[bytes], bytes] = bytes,
    ) -> bytes:
        """JSON, as `pack` leaves it. The copy does all that takes time, packing too."""
        question = question | {"visible": visible}
        question.setdefault("namespace", None)
        question.pop("home", None)
        work: Callable[[], bytes] = partial(self._ask_engine, question)
        if question.get("ask") == "usage":
            work = await prepare(question, self.client, self.pool, self.engine, self.recorder)
        return await in_copy(lambda: pack(_with_scope(work(), visible)), seconds, self.room)

    def _ask_engine(self, question: Object) -> bytes:
        try:
            if question.get("settings") is not None:
                Settings.model_validate(question["settings"])
            encoded = orjson.dumps(question)
        except ValidationError as error:
            refusal = SettingsError([problem_of(each) for each in error.errors()])
            return failure("BadInput", f"settings: {refusal}")
        except orjson.JSONEncodeError as error:
            return failure("BadInput", f"the question cannot be put as JSON: {error}")
        now = time.time_ns() // 1_000_000 if self.time is None else self.time
        return self.engine.answer(now, encoded)


def failure(kind: str, message: str) -> bytes:
    return orjson.dumps({"error": {"kind": kind, "message": message, "document": None}})


def checked(answer: Object) -> Object:
    """Raises what a failure stands for."""
    match answer.get("error"):
        case None:
            return answer
        case {"kind": "BadInput"} as error:
            raise BadQuestion(error["message"], error.get("document"))
        case {"kind": "NotFound"} as error:
            raise NotFound(error["message"], error.get("document"))
        case error:
            raise Unanswerable(error["message"])


def _with_scope(answer: bytes, visible: list[str] | None) -> bytes:
    """Spliced in, because an answer can be megabytes long. Every answer has a field."""
    if visible is None:
        return answer
    return b'{"onlyNamespaces":' + orjson.dumps(visible) + b"," + answer.lstrip()[1:]
