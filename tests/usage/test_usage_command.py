import csv
import io
import json
import threading
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
import typer
from typer.testing import CliRunner

from muster.cli.usage import usage
from muster.objects import pods
from muster.objects.manifests import node, pod, queue
from muster.objects.names import GPU, QUEUE, USER
from muster.views.usage import as_csv, render

APP = typer.Typer()
APP.command()(usage)


def run(*arguments):
    return CliRunner().invoke(APP, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--by queue,usr", '--by "usr": did you mean "user"?'),
        ("--by pod", "use one of queue, namespace, user, flavor"),
        ("--every daily", 'did you mean "day"?'),
        ("--since yesterday", "as 7d or 12h"),
        ("--since 7", "as 7d or 12h"),
        ("--until 2026-13-01", '--until "2026-13-01"'),
        ("--since 0001-01-01T00:00:00+01:00", "--since"),
        ("-n Lab", "lower-case"),
        ("--snapshot saved.gz", "a snapshot has no usage"),
    ],
)
def test_bad_input_is_named(arguments, complaint):
    result = run(*arguments.split())
    assert (result.exit_code, complaint in result.stderr) == (2, True), result.stderr


def test_names_stay_text_in_a_spreadsheet_and_a_terminal():
    names = ["=1+1", "+1", "-1", "@A1", "\tx", "\rx", 'a,"b"\nc', "\x1b[2J[red]é"]
    figures = {"guaranteed": 1e-06, "borrowed": 1e16, "lost": 0.0, "total": 1e16}
    period = {"start": "2027-01-01T00:00:00Z", "end": "2027-01-02T00:00:00Z"}
    answer = {
        "since": period["start"],
        "until": period["end"],
        "by": ["user"],
        "every": "day",
        "rows": [{**period, "user": name, **figures} for name in names],
        "total": figures,
    }
    _, *rows = csv.reader(io.StringIO(as_csv(answer).decode(), newline=""))
    assert [row[2] for row in rows] == [f"'{name}" for name in names[:6]] + names[6:]
    assert rows[0][3:6] == ["0.000001", "10000000000000000.000000", "0.000000"]
    lines = [line.plain for line in render(answer)]
    assert len(lines) == len(names) + 4
    assert all(line.isprintable() for line in lines)


class PodWatch(threading.Thread):
    """Adds up GPU-hours from what the API server shows of pods, and from nothing else."""

    def __init__(self, api):
        super().__init__(daemon=True)
        self.events = api.watch("Pod", api.snapshot("Pod")[1])
        self.runs = {}

    def run(self):
        for event in self.events:
            shown = event["object"]
            bound = pods.condition(shown, "PodScheduled")
            if bound and bound["status"] == "True":
                start = datetime.fromisoformat(bound["lastTransitionTime"]).timestamp()
                end = time.time() if event["type"] == "DELETED" else None
                self.runs[shown["metadata"]["name"]] = shown, start, end

    def gpu_hours(self):
        hours = Counter()
        for shown, start, end in list(self.runs.values()):
            gpus = int(shown["spec"]["containers"][0]["resources"]["limits"][GPU])
            labels = pods.labels(shown)
            hours[labels[QUEUE], labels[USER]] += gpus * ((end or time.time()) - start) / 3600
        return hours


def test_it_agrees_with_a_pod_watch_through_deletions_and_a_kill(plane, api, start_muster, request):
    watch = PodWatch(api)
    watch.start()
    request.addfinalizer(watch.events.interrupt)
    api.create_all([node("n", 16), queue("vision", guarantee=4), queue("speech")])

    def bound_long_ago(name, gpus, hours, queue):
        api.create(pod(name, gpus, queue=queue, labels={USER: name}, nodeName="n"))
        then = (datetime.now(UTC) - timedelta(hours=hours)).strftime("%Y-%m-%dT%H:%M:%SZ")
        conditions = [{"type": "PodScheduled", "status": "True", "lastTransitionTime": then}]
        status = {"phase": "Running", "startTime": then, "conditions": conditions}
        api.patch("Pod", name, {"status": status}, subresource="status")

    def ask(*options):
        result = run("--kubeconfig", plane.kubeconfig, "--by", "queue,user", *options)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    def is_in_use(user):
        days = api.list("UsageDay")
        return days and any(r["user"] == user and "gpus" in r for r in days[-1]["spec"]["rows"])

    bound_long_ago("ann", 4, 50, "vision")
    bound_long_ago("bob", 2, 30, "speech")
    bound_long_ago("cat", 1, 3, "speech")
    muster = start_muster("--no-leader-election")
    muster.process.wait_for(lambda: is_in_use("ann"), "usage to be stored")
    api.delete("Pod", "bob", gracePeriodSeconds=0)
    muster.process.wait_for(lambda: not is_in_use("bob"), "the deletion to be stored")
    muster.process.kill()
    api.delete("Pod", "cat", gracePeriodSeconds=0)

    muster = start_muster("--no-leader-election").wait_until_answering()
    answer = json.loads(ask("-o", "json"))
    assert answer["source"] == "scheduler"
    hours = {(row["queue"], row["user"]): row["total"] for row in answer["rows"]}
    assert hours == pytest.approx(watch.gpu_hours(), rel=0.01)
    assert (answer["total"]["guaranteed"], answer["total"]["borrowed"]) == pytest.approx(
        (200, 63), rel=0.01
    )

    stopped = datetime.now(UTC) - timedelta(milliseconds=1)
    assert muster.process.stop() == 0
    assert datetime.fromisoformat(api.list("UsageDay")[-1]["spec"]["until"]) > stopped
    rows = csv.DictReader(io.StringIO(ask("-o", "csv", "--local")))
    hours = {(row["queue"], row["user"]): float(row["total_gpu_hours"]) for row in rows}
    assert hours == pytest.approx(watch.gpu_hours(), rel=0.01)
