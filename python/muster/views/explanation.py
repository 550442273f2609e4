"""Why one job or queue waits, and when it should start."""

from rich.text import Text

from muster.objects import Object
from muster.terminal import some
from muster.views import jobs
from muster.views.screen import Lines, one_line, prose
from muster.views.words import counted, moment, number, title

_OUTLOOKS = {
    "never": Text("NEVER, unless something is changed", "bold red"),
    "notYet": Text("NOT YET", "bold yellow"),
}


def render(answer: Object) -> Lines:
    is_queue = answer["kind"] == "Queue"
    state = _state_of(answer["queue"]) if is_queue else answer["state"]
    head = Text.assemble(one_line(title(answer), "bold"), ": ", one_line(state))
    if outlook := _OUTLOOKS.get(answer["outlook"]):
        head += Text.assemble(". Starts: ", outlook)
    yield head
    yield Text()
    if why := ": ".join(filter(None, (answer["reason"], answer["message"]))):
        yield from _field("Why" if answer["outlook"] else "Status", why)
    yield from _start(answer)
    yield from _of_queue(answer) if is_queue else _of_work(answer)
    if ahead := answer["ahead"]:
        yield Text()
        yield Text("First in line" if is_queue else "Ahead of it", "bold")
        elsewhere = any(job["namespace"] != answer.get("namespace") for job in ahead)
        yield from jobs.listing(ahead, answer["time"], with_namespace=elsewhere)
        if (rest := answer["aheadCount"] - len(ahead)) > 0:
            yield Text(f"and {rest:,} more")
    if evictions := answer.get("evictions"):
        yield Text()
        yield Text("Evictions", "bold")
        for eviction in evictions:
            yield from _eviction(eviction, answer)


def _state_of(queue: Object) -> str:
    """One in a cycle starts nothing, whatever its spec says."""
    return "Invalid" if queue["problem"] and queue["state"] == "Open" else str(queue["state"])


def _field(label: str, words: str) -> Lines:
    return prose(words, lead=Text(f"{label:<10}", "bold"))


def _start(answer: Object) -> Lines:
    if answer["estimatedStart"]:
        yield from _field("Start", f"about {moment(answer['estimatedStart'], answer['time'])}")
    elif answer["outlook"] == "notYet":
        yield from _field("Start", "unknown")
    else:
        return
    if answer["estimate"]:
        yield from _field("", answer["estimate"])


def _of_work(job: Object) -> Lines:
    if job["position"]:
        ahead = f"{counted(job['aheadCount'], 'job')} ahead" if job["aheadCount"] else "next"
        yield from _field("Position", f"{job['position']:,} in queue {job['queue']} ({ahead})")
    elif job["queue"]:
        yield from _field("Queue", job["queue"])
    if job["waitingPods"]:
        pods, gpus = counted(job["waitingPods"], "pod"), counted(job["wantedGpus"], "GPU")
        yield from _field("Waiting", f"{pods} for {gpus}")
    if job["runningPods"]:
        pods, gpus = counted(job["runningPods"], "pod"), counted(job["gpus"], "GPU")
        yield from _field("Running", f"{pods} with {gpus}")
    if job["nodes"]:
        yield from _field("Nodes" if job["runningPods"] else "Held on", some(job["nodes"]))
    for label, key in (("Created", "created"), ("Started", "started"), ("Ends by", "endsBy")):
        if job[key]:
            yield from _field(label, moment(job[key], job["time"]))
    owner = [f"namespace {job['namespace']}"]
    owner += [f"{key} {job[key]}" for key in ("user", "priority") if job[key]]
    yield from _field(
        "Part of" if job["partOf"] else "In", ", ".join(filter(None, [job["partOf"], *owner]))
    )


def _of_queue(answer: Object) -> Lines:
    queue = answer["queue"]
    gpus = {key: "none" if each is None else number(each) for key, each in queue["gpus"].items()}
    yield from _field(
        "GPUs",
        f"{gpus['used']} used, {gpus['borrowed']} of them borrowed; {gpus['backlog']} awaited",
    )
    yield from _field(
        "Quota",
        f"guarantee {gpus['guarantee']}, fair share {gpus['fairShare']}, limit {gpus['limit']}",
    )
    if reasons := sorted(answer["reasons"].items(), key=lambda each: -each[1]):
        counts = (f"{counted(count, 'job')} {reason}" for reason, count in reasons)
        yield from _field("Waiting", ", ".join(counts))
    if queue["conflict"]:
        yield from _field("Conflict", queue["conflict"])


def _eviction(eviction: Object, job: Object) -> Lines:
    when, pods = moment(eviction["time"], job["time"]), counted(eviction["pods"], "pod")
    yield from prose(f"{when}: {pods}, cause {eviction['cause']}")
    indent = Text("  ")
    if by := eviction["by"]:
        who = f"{by['namespace']}/{by['name']}" if by["name"] else "Another namespace's job"
        yield from prose(f"{who}, of queue {by['queue']}, took its place.", lead=indent)
    if eviction["message"] not in (job["message"] or ""):
        yield from prose(eviction["message"], lead=indent)
