"""What a change would start, keep waiting and evict."""

from collections.abc import Iterator

from rich.text import Text

from muster.answers import Object
from muster.views.screen import Lines, plain, prose
from muster.views.words import counted, moment, some, title


def render(answer: Object) -> Lines:
    sections = (
        ("start", "Would start", "green", _starting),
        ("wait", "Would wait", "yellow", _waiting),
        ("evict", "Would be evicted", "red", _evicted),
    )
    for key, heading, style, details in sections:
        if jobs := answer[key]:
            yield Text(f"{heading} ({len(jobs):,})", f"bold {style}")
            for job in jobs:
                yield _head(job, is_victim=key == "evict")
                for words in details(job, answer["time"]):
                    yield from prose(words, lead=Text("    "))
            yield Text()
    if not any(answer[key] for key, *_ in sections):
        yield Text("Nothing would change: no job would start, be kept waiting or be evicted.")
    elif not answer["evict"]:
        yield Text("Nothing would be evicted.")
    for note in answer["notes"]:
        yield from prose(note, lead=Text("Note: ", "bold"))


def _head(job: Object, is_victim: bool) -> Text:
    facts = [f"namespace {job['namespace']}"] if job["namespace"] else []
    facts += [f"queue {job['queue']}"] if job["queue"] else []
    if not is_victim:
        facts.append(counted(job["runningPods"] + job["waitingPods"], "pod"))
        facts.append(counted(job["gpus"] + job["wantedGpus"], "GPU"))
    new = " (new)" if job.get("isNew") else ""
    return Text.assemble("  ", plain(title(job), "bold"), plain(f"{new}: {', '.join(facts)}"))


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
    yield (
        ": ".join(
            filter(None, (f"{counted(job['pods'], 'pod')}, cause {job['cause']}", job["why"]))
        )
        + "."
    )
    yield "It would start again." if job["restarts"] else "It would not start again at once."
