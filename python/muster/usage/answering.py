"""Answers a question about usage from the stored days and all that is not stored yet."""

from collections.abc import Callable, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from itertools import chain
from textwrap import shorten

import orjson
from pydantic import ValidationError

from muster import _native
from muster.cluster.client import Client
from muster.config import Pool
from muster.config.values import hint, quote
from muster.objects import Object
from muster.usage.books import CHECKPOINT_EVERY, Books
from muster.usage.day import FOLDED, Day, Key
from muster.usage.question import NO_SNAPSHOT, Question, Refusal
from muster.usage.recorder import Recorder
from muster.usage.report import add_up
from muster.usage.store import Store, StoreError, days_in
from muster.usage.times import DAY, HOUR, date_of, millis, stamp, wall_clock

MOST_BYTES = 128 << 20
"""Of stored days for one answer. They wait in the scheduler's own memory."""

_LISTING = "the scheduler is still listing the cluster; ask again in a moment"
_READ_FIXES = {
    403: "ask for the right to list usagedays.muster.sh, which the chart gives to Muster",
    404: "the CRD usagedays.muster.sh is missing; upgrade the chart's release that has the CRDs",
}


async def prepare(
    question: Object,
    client: Client | None,
    pool: Pool,
    engine: _native.Engine,
    recorder: Recorder | None,
    clock: Callable[[], int] = wall_clock,
) -> Callable[[], bytes]:
    """Fetches what is needed, and returns the rest of the work, which gives the answer's JSON.

    That work spoils the engine and the recorder. `client` is None for a snapshot.
    """
    try:
        if client is None:
            raise Refusal("BadInput", NO_SNAPSHOT)
        asked, now = _checked(question), clock()
        since, until = _period(asked, now)
        store = Store(client, pool)
        # Read first. From its day on, what the pages have is ignored in favour of the meter.
        newest = None if recorder and recorder.books else await store.newest(now // DAY)
        books = recorder.books if recorder else None
        pages = await _fetch(store, since // DAY, (until - 1) // DAY)
    except Refusal as refusal:
        return partial(_error, refusal)
    except StoreError as error:
        cause = "; ".join(filter(None, (str(error), _READ_FIXES.get(error.status))))
        return partial(_error, Refusal("NotReady", f"cannot read the stored usage: {cause}"))
    return _Work(asked, pages, newest, books, engine, recorder, clock)


@dataclass
class _Work:
    asked: Question
    pages: list[bytes]
    newest: Day | None
    books: Books | None
    engine: _native.Engine
    recorder: Recorder | None
    clock: Callable[[], int]

    def __call__(self) -> bytes:
        try:
            return orjson.dumps(self._answer(self.clock()))
        except Refusal as refusal:
            return _error(refusal)

    def _answer(self, now: int) -> Object:
        asked, books = self.asked, self._up_to_date(now)
        since, until = period = _period(asked, now)
        queues = self._queues(now) if asked.queue is not None else {}
        chosen = {name for name in queues if asked.queue in _lineage(name, queues)} | {asked.queue}
        seen: set[str] = set()
        folded = False

        def is_wanted(key: Key) -> bool:
            nonlocal folded
            queue, namespace, *_ = key
            is_visible = asked.visible is None or namespace in asked.visible
            if is_visible and queue != FOLDED:
                seen.add(queue)
            is_in_queue = asked.queue is None or queue in chosen
            is_in_namespace = is_visible and asked.namespace in (None, namespace)
            if FOLDED in key:
                folded |= (is_in_queue or queue == FOLDED) and (
                    is_in_namespace or namespace == FOLDED
                )
            return is_in_queue and is_in_namespace

        days = books.with_stored(chain.from_iterable(map(days_in, self.pages)))
        sums = add_up(days, is_wanted, asked.by, asked.every, period)
        if asked.queue is not None and asked.queue not in (known := seen | queues.keys()):
            advice = shorten(hint(asked.queue, sorted(known)), 300, placeholder=" ...")
            raise Refusal("NotFound", f"queue {quote(asked.queue)} not found; {advice}")
        return {
            "time": stamp(now),
            "since": stamp(since),
            "until": stamp(until),
            "by": asked.by,
            "every": asked.every,
            **sums,
            "notes": list(self._notes(books, period, folded=folded)),
        }

    def _up_to_date(self, now: int) -> Books:
        # The recorder may have started since the pages were asked for.
        books = (self.recorder and self.recorder.books) or self.books
        if books is None:
            books = Books(self.newest, now)
            self.engine.start_meter(books.checkpoint())
        if (reading := self.engine.read_meter(now)) is None:
            raise Refusal("NotReady", _LISTING)
        books.take(reading)
        while books.file_some():
            pass
        return books

    def _queues(self, now: int) -> dict[str, str | None]:
        """Each with its parent."""
        question = orjson.dumps({"ask": "queues", "namespace": None, "visible": None})
        answer = orjson.loads(self.engine.answer(now, question))
        if "error" in answer:
            raise Refusal(answer["error"]["kind"], answer["error"]["message"])
        return {"default": None} | {each["name"]: each["parent"] for each in answer["queues"]}

    def _notes(self, books: Books, period: tuple[int, int], *, folded: bool) -> Iterator[str]:
        recorder = self.recorder
        if recorder and not recorder.settings.enabled:
            yield "usage.enabled is false, so nothing new is stored."
        if recorder and recorder.trouble:
            yield f"The scheduler cannot store usage: {recorder.trouble}."
        is_recording = recorder and recorder.books
        if not is_recording and period[1] > books.began + CHECKPOINT_EVERY:
            yield (
                f"Nothing is stored after {stamp(books.began)}. "
                "From then on, only the pods that still run are counted."
            )
        if period[0] < books.first_kept * DAY:
            yield f"Days before {date_of(books.first_kept)} are not kept (usage.keepFor)."
        if folded:
            yield (
                f'A day had too many rows, so some names were folded into "{FOLDED}". '
                "What is folded counts for no one queue, namespace or user."
            )


def _checked(question: Object) -> Question:
    try:
        asked = Question.model_validate(question)
    except ValidationError as error:
        first = error.errors()[0]
        raise Refusal("BadInput", f"{first['loc'][0]}: {first['msg']}") from None
    if asked.visible is not None and asked.namespace not in asked.visible | {None}:
        raise Refusal("BadInput", f"you may not see the namespace {quote(asked.namespace)}")
    return asked


def _period(asked: Question, now: int) -> tuple[int, int]:
    """Rounded outward to whole hours, but no later than now."""
    since = max(millis(asked.since), 0)
    until = millis(asked.until) if asked.until else now
    if since >= now:
        raise Refusal("BadInput", f"--since is in the future: it is {stamp(now)} now")
    if since >= until:
        raise Refusal("BadInput", f"--until must be later than --since, which is {stamp(since)}")
    return since // HOUR * HOUR, min(-(-until // HOUR) * HOUR, now)


async def _fetch(store: Store, first: int, last: int) -> list[bytes]:
    pages: list[bytes] = []
    async with aclosing(store.pages(first, last)) as coming:
        async for page in coming:
            pages.append(page)
            if sum(map(len, pages)) > MOST_BYTES:
                size = f"over {MOST_BYTES >> 20} MiB"
                raise Refusal("BadInput", f"that period has {size} of usage; ask for it in parts")
    return pages


def _lineage(queue: str | None, parents: dict[str, str | None]) -> set[str]:
    """The queue and all above it. Queues can form a cycle."""
    found: set[str] = set()
    while queue is not None and queue not in found:
        found.add(queue)
        queue = parents.get(queue)
    return found


def _error(refusal: Refusal) -> bytes:
    return orjson.dumps(
        {"error": {"kind": refusal.kind, "message": str(refusal), "document": None}}
    )
