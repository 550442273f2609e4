"""The queue tree, with a bar for each queue."""

import difflib
from collections.abc import Callable, Iterator
from itertools import takewhile

from rich.text import Text

from muster.answers import NotFound
from muster.cluster.failures import BadQuestion
from muster.objects import Object
from muster.views.screen import GAP, Lines, one_line, prose, table, width
from muster.views.words import number, size

GPUS = "gpus"
"""In place of a resource's name: the GPUs of every maker together."""

_FIGURES = {
    "GUARANTEE": "guarantee",
    "LIMIT": "limit",
    "FAIR": "fairShare",
    "USED": "used",
    "BORROWED": "borrowed",
    "BACKLOG": "backlog",
}
_NOTHING = dict.fromkeys(_FIGURES.values(), 0) | {"limit": None}
_PARTS = (
    ("█", "green", "guarantee in use"),
    ("▒", "yellow", "borrowed"),
    ("░", "dim", "guarantee unused"),
    ("·", "cyan", "backlog"),
)


def narrowed(answer: Object, name: str | None, resource: str) -> Object:
    """Only this queue and those below it. Raises if there is no such queue or resource."""
    queues = answer["queues"]
    resources = {GPUS, "cpu", "memory", *(each for queue in queues for each in queue["resources"])}
    if resource not in resources:
        known = ", ".join(sorted(resources))
        hint = _suggestion(resource, sorted(resources)) or f"; there are {known}"
        raise BadQuestion(f'--resource "{resource}": no queue has or asks for it{hint}')
    if name is None:
        return answer
    names = [queue["name"] for queue in queues]
    if name not in names:
        hint = _suggestion(name, names) or "; `muster queues` lists them"
        raise NotFound(f'queue "{name}" not found{hint}')
    top, *rest = queues[names.index(name) :]
    below = takewhile(lambda queue: queue["depth"] > top["depth"], rest)
    return answer | {"queues": [top, *below]}


def render(answer: Object, resource: str = GPUS) -> Lines:
    queues = answer["queues"]
    if not queues:
        yield Text("There are no queues.")
        return
    rows = list(_rows(queues, resource))
    in_bytes = resource.endswith(("memory", "storage")) or resource.startswith("hugepages-")
    say = size if in_bytes else number
    cells = [[label, *_figures(amounts, say)] for label, amounts in rows]
    head, *lines = table(["QUEUE", *_FIGURES], cells, right=_FIGURES, spare=["LIMIT", "FAIR"])
    room = min(max((width() or 80) - head.cell_len - len(GAP), 10), 48)
    scale = _scale([amounts for _, amounts in rows if amounts["guarantee"] is not None])
    yield head
    for line, (_, amounts) in zip(lines, rows, strict=True):
        bar = None if amounts["guarantee"] is None else _bar(amounts, scale, room)
        yield Text.assemble(line, GAP, bar) if bar else line
    yield Text()
    yield Text(GAP).join(Text.assemble((mark, style), f" {what}") for mark, style, what in _PARTS)
    gpus = answer["gpus"]
    unit = "GPUs" if resource == GPUS else resource
    yield from prose(
        f"Amounts are {unit}, and FAIR is the fair share. "
        f"In use: {number(gpus['used'])} of {number(gpus['capacity'])} GPUs."
    )
    for queue in queues:
        yield from _troubles(queue)


def _troubles(queue: Object) -> Lines:
    if problem := queue["problem"]:
        words = f"{queue['name']}: {problem['reason']}: {problem['message']}"
        yield from prose(words, lead=Text("! ", "bold red"))
    if conflict := queue["conflict"]:
        yield from prose(f"{queue['name']}: {conflict}", lead=Text("! ", "bold yellow"))


def _suggestion(given: str, names: list[str]) -> str:
    close = difflib.get_close_matches(given[:253].lower(), names, n=1)
    return f'; did you mean "{close[0]}"?' if close else ""


def _rows(queues: list[Object], resource: str) -> Iterator[tuple[Text, Object]]:
    last_child = {queue["parent"]: queue for queue in queues}
    stems: dict[str, str] = {}
    for queue in queues:
        branch = stem = ""
        if (above := stems.get(queue["parent"])) is not None and queue["depth"]:
            is_last = last_child[queue["parent"]] is queue
            branch = above + ("└ " if is_last else "├ ")
            stem = above + ("  " if is_last else "│ ")
        stems[queue["name"]] = stem
        label = Text.assemble((branch, "dim"), one_line(queue["name"]))
        if queue["state"] != "Open":
            label.append_text(one_line(f" ({queue['state']})", "yellow"))
        if queue["problem"] or queue["conflict"]:
            label.append(" !", "bold red")
        yield (
            label,
            queue["gpus"] if resource == GPUS else queue["resources"].get(resource, _NOTHING),
        )
        stem += "  " if queue["isLeaf"] else "│ "
        for flavor, resources in queue["flavors"].items():
            for name, amounts in resources.items():
                is_meant = name == resource or (resource == GPUS and name.endswith("/gpu"))
                if is_meant and (amounts["guarantee"] or amounts["limit"] is not None):
                    # With only a limit there, its use is within or beyond the queue's guarantee.
                    unknown = {} if amounts["guarantee"] else {"guarantee": None, "borrowed": None}
                    yield one_line(f"{stem}on {flavor}", "dim"), amounts | unknown


def _figures(amounts: Object, say: Callable[[float], str]) -> Iterator[Text]:
    for key in _FIGURES.values():
        amount = amounts[key]
        yield Text("-" if amount is None else say(amount), "" if amount else "dim")


def _scale(rows: list[Object]) -> float:
    """What a full bar stands for. A huge backlog is cut, or nothing else could be seen."""
    most: float = max(max(each["guarantee"], each["used"]) for each in rows)
    wanted: float = max(max(each["guarantee"], each["used"]) + each["backlog"] for each in rows)
    return min(wanted, 1.5 * most) or wanted or 1


def _bar(amounts: Object, scale: float, room: int) -> Text:
    within = amounts["used"] - amounts["borrowed"]
    unused = max(amounts["guarantee"] - amounts["used"], 0)
    parts = (within, amounts["borrowed"], unused, amounts["backlog"])
    bar, reached = Text(), 0.0
    for amount, (mark, style, _) in zip(parts, _PARTS, strict=True):
        if amount > 1e-9:
            reached += amount
            bar.append(mark * max(round(min(reached / scale, 2) * room) - len(bar), 1), style)
    return bar if len(bar) <= room else bar[: room - 1].append(">", "cyan")
