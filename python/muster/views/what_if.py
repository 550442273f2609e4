"""What a change would start, keep waiting and evict."""

from collections.abc import Iterator

from rich.text import Text

from muster.objects import Object
from muster.terminal import some
from muster.views.screen import Lines, one_line, prose
from muster.views.words import counted, moment, title

_TELLING = (
    *("queue", "runningPods", "waitingPods", "gpus", "wantedGpus"),
    *("outlook", "reason", "pods", "cause", "restarts"),
)


def render(answer: Object) -> Lines:
    sections = (
        ("start", "Would start", "green", _starting),
        ("wait", "Would wait", "yellow", _waiting),
        ("evict", "Would be evicted", "red", _evicted),
    )
    for key, heading, style, details in sections:
        if jobs := answer[key]:
            yield Text(f"{heading} ({len(jobs):,})", f"bold {style}")
            for job, alike in _without_repeats(jobs):
                yield _head(job, alike, is_victim=key == "evict")
                for words in details(job, answer["time"]):
                    yield from prose(words, lead=Text("    "))
            yield Text()
    if not any(answer[key] for key, *_ in sections):
        yield Text("Nothing would change: no job would start, be kept waiting or be evicted.")
    elif not answer["evict"]:
        yield Text("Nothing would be evicted.")
    for note in answer["notes"]:
        yield from prose(note, lead=Text("Note: ", "bold"))


def _without_repeats(jobs: list[Object]) -> Iterator[tuple[Object, int]]:
    """Other namespaces' jobs have no names, so the first of those that are alike stands for all."""
    groups: dict[object, list[Object]] = {}
    for index, job in enumerate(jobs):
        likeness = index if job["name"] else tuple(job.get(key) for key in _TELLING)
        groups.setdefault(likeness, []).append(job)
    for group in groups.values():
        nodes = dict.fromkeys(node for job in group for node in job.get("nodes", ()))
        yield group[0] | {"nodes": list(nodes)}, len(group) - 1


def _head(job: Object, alike: int, is_victim: bool) -> Text:
    facts = [f"namespace {job['namespace']}"] if job["namespace"] else []
    facts += [f"queue {job['queue']}"] if job["queue"] else []
    if not is_victim:
        facts.append(counted(job["runningPods"] + job["waitingPods"], "pod"))
        facts.append(counted(job["gpus"] + job["wantedGpus"], "GPU"))
    new = " (new)" if job.get("isNew") else ""
    more = f"; and {alike:,} more like it" if alike else ""
    return Text.assemble(
        "  ", one_line(title(job), "bold"), one_line(f"{new}: {', '.join(facts)}{more}")
    )


def _starting(job: Object, now: str) -> Iterator[str]:
    if job["nodes"]:
        yield f"On {some(job['nodes'])}."


def _waiting(job: Object, now: str) -> Iterator[str]:
    outlook = "NEVER" if job["outlook"] == "never" else "NOT YET"
    yield f"{outlook}. " + ": ".join(filter(None, (job["reason"], job["message"])))
    if job["outlook"] != "never" and (job["estimate"] or job["estimatedStart"]):
        start = (
            f"about {moment(job['estimatedStart'], now)}" if job["estimatedStart"] else "unknown"
        )
        position = f"Position {job['position']:,}. " if job["position"] else ""
        yield "; ".join(filter(None, (f"{position}Start: {start}", job["estimate"]))) + "."


def _evicted(job: Object, now: str) -> Iterator[str]:
    why = f": {job['why']}" if job["why"] else ""
    yield f"{counted(job['pods'], 'pod')}, cause {job['cause']}{why}."
    yield "It would start again." if job["restarts"] else "It would not start again at once."
