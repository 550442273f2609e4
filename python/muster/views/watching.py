"""`--watch`: asks again and again, and shows what changes."""

import json
from collections.abc import Awaitable, Callable
from typing import TypeAlias

import anyio
from rich.console import Console
from rich.live import Live
from rich.text import Text

from muster.cluster.failures import BadQuestion, Unanswerable
from muster.objects import Object
from muster.views.screen import Lines, one_line, segments, show

Ask: TypeAlias = Callable[[], Awaitable[Object]]
Render: TypeAlias = Callable[[Object], Lines]

PERIOD_SECONDS = 2.0
_FOOT = 3
"""The last lines of a view hold its legend and totals."""


async def watch(ask: Ask, render: Render | None) -> None:
    """Without `render`, it prints JSON. Only a failure of the first question ends it."""
    console, answer = Console(), await ask()
    if render and console.is_interactive:
        await _redraw(answer, ask, render, console)
    else:
        await _append(answer, ask, render)


async def _again(ask: Ask, last: Object) -> tuple[Object, str]:
    """The newest answer, and why it is stale, if it is."""
    await anyio.sleep(PERIOD_SECONDS)
    try:
        return await ask(), ""
    except (Unanswerable, BadQuestion) as error:
        return last, f"No answer since {last['time']}, still trying: {error}"


async def _redraw(answer: Object, ask: Ask, render: Render, console: Console) -> None:
    trouble = ""
    with Live(console=console, auto_refresh=False, vertical_overflow="crop") as live:
        while True:
            status = one_line(trouble, "red") or one_line(
                f"As of {answer['time']}. Ctrl-C ends.", "dim"
            )
            lines = [status, *render(answer)]
            if (room := max(console.height - 1, 2 * _FOOT)) < len(lines):
                cut = Text(f"({len(lines) - room + 1:,} more lines do not fit)", "dim")
                lines[room - _FOOT - 1 : -_FOOT] = [cut]
            live.update(segments(lines, console), refresh=True)
            answer, trouble = await _again(ask, answer)


async def _append(answer: Object, ask: Ask, render: Render | None) -> None:
    facts: Object = {}
    shown: list[Text] = []
    told = ""
    while True:
        # Ages grow by themselves, so the facts must have changed, and not only the lines.
        if facts != (facts := answer | {"time": None, "source": None}):
            if render is None:
                print(json.dumps(answer), flush=True)
            elif shown != (shown := list(render(answer))):
                show([one_line(f"As of {answer['time']}"), *shown, Text()])
        answer, trouble = await _again(ask, answer)
        if trouble and trouble != told:
            Console(stderr=True, soft_wrap=True).print(one_line(f"muster: {trouble}"))
        told = trouble
