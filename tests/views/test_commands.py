"""The views as a user runs them, on a snapshot that the real engine answers from."""

import re

import orjson
import pytest

from muster.answers.answerer import checked
from muster.objects.manifests import node, pod, pods, queue
from muster.snapshots import load
from muster.views import explanation, jobs, nodes, what_if
from tests.views.campus import Campus


def rows(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def words(lines):
    return " ".join(" ".join(line.plain for line in lines).split())


def ask(file, **question):
    snapshot = load(file)
    encoded = orjson.dumps({"namespace": None, "visible": None} | question)
    return checked(orjson.loads(snapshot.engine().answer(snapshot.time, encoded)))


def test_queues_are_a_tree_with_bars_and_their_problems(muster):
    shown = rows(muster("queues"))
    top = shown.index("research 32 - 32 32 0 48 ████████████·····>")
    assert shown[top + 1 : top + 4] == [
        "├ language 8 20 8 12 4 0 ███▒",
        "└ vision 24 - 24 20 0 48 ████████░········>",
        "on h100 - 32 24 20 - 0",
    ]
    assert 'parent "reserch" not found; did you mean "research"?' in shown[-1]
    below = muster("queues", "queue/research", "-o", "json")["queues"]
    assert [each["name"] for each in below] == ["research", "language", "vision"]
    assert rows(muster("queues", "serving", "--resource", "cpu"))[1].split()[4] == "67"


def test_jobs_tell_never_from_not_yet_and_say_when_the_list_is_cut(muster):
    shown = rows(muster("jobs"))
    assert shown[1:3] == [
        "Gang/video vision Waiting 1 0/32 0/4 2m OverLimit",
        "Pod/giant vision Never 0/16 0/1 2m Unschedulable",
    ]
    assert "Gang/detector vision ada Running 16 2 4m in 2h56m" in shown
    assert "The first 2 of 12 jobs." in muster("jobs", "-A", "--limit", 2)
    assert rows(muster("jobs", "-A", "--queue", "language"))[1].startswith("nlp Pod/sweep-0")
    assert muster("jobs", "-n", "nlp", "--waiting") == "No jobs in namespace nlp.\n"


def test_nodes_show_cards_shares_and_what_is_stranded(muster):
    shown = rows(muster("nodes"))
    assert "l40s-0 west/rack-2 ██×× 2/4 2 0 2 64/64 0/512Gi" in shown  # noqa: RUF001
    assert "l40s-1 west/rack-2 ▒··· 0.75/4 3.25 0 0 3/64 0/512Gi 75%" in shown
    assert any(row.startswith("l40s-2 Cordoned") for row in shown)
    assert shown[-1].startswith("7 nodes, 44 GPUs: 34.75 used")
    assert "l40s-0 default/encoder serving 2 whole" in rows(muster("nodes", "node/l40s-0"))


def test_explain_gives_cause_position_start_and_who_took_the_place(muster):
    answer = muster("explain", "gang/video", "-o", "json")
    assert (answer["reason"], answer["position"]) == ("OverLimit", 1)
    shown = muster("explain", "video")
    assert shown == muster("explain", "gang", "video")
    for expected in (
        "NOT YET",
        answer["message"],
        "1 in queue vision",
        "(in 2h56m)",
        answer["estimate"],
    ):
        assert expected in shown
    assert "NEVER" in muster("explain", "pod/giant").splitlines()[0]
    assert "Gang/video" in muster("explain", "queue/vision").partition("First in line")[2]
    assert muster("explain", "queue/orphan").startswith("Queue/orphan: Invalid. Starts: NEVER")
    evicted = muster("explain", "sweep-3", "-n", "nlp")
    assert "Another namespace's job, of queue vision, took its place." in evicted
    assert "tuner" not in evicted


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("queues visoin", 'did you mean "vision"?'),
        ("queues --resource cpus", 'did you mean "cpu"?'),
        ("jobs --queue servng", 'did you mean "serving"?'),
        ("nodes h100_1", 'did you mean "h100-1"?'),
        ("explain gant", 'did you mean "giant"?'),
        ("explain pod/a/b", "name one thing"),
        ("explain pod/", "name one thing"),
        ("jobs -n Bad", "--namespace 'Bad'"),
        ("jobs --muster-namespace Bad", "--muster-namespace 'Bad'"),
    ],
)
def test_a_mistake_is_named(muster, command, expected):
    assert expected in muster(*command.split(), status=2)


@pytest.mark.parametrize("command", ["queues", "jobs", "nodes", "explain queue/vision"])
def test_it_fits_80_columns_of_ascii(muster, monkeypatch, command):
    monkeypatch.setattr("locale.getencoding", lambda: "ANSI_X3.4-1968")
    shown = re.sub(r"\x1b\[[0-9;]*m", "", muster(*command.split(), columns=80))
    assert shown.isascii()
    assert "\\u" not in shown
    assert 60 < max(map(len, shown.splitlines())) <= 80


def test_long_names_and_odd_text_come_through_as_text(muster, tmp_path):
    name, odd = "a-long-name-" * 15 + "end", "[red]:fire:\x1b[2J"
    campus = Campus(waves=[[pod(name, fraction=odd, labels={"muster.sh/user": odd})]])
    file = ("--snapshot", campus.save(tmp_path / "snapshot"))
    for command in (["jobs"], ["explain", name]):
        shown = muster(*command, on=file)
        assert name in shown
        assert "[red]:fire:\\x1b[2J" in shown
        assert "\x1b" not in shown


def test_what_a_user_may_not_see_is_shown_as_another_namespaces(tmp_path):
    campus = Campus()
    campus.add(pod("late", 8, queue="vision", namespace="nlp"))
    file, only = campus.save(tmp_path / "snapshot"), {"namespace": "nlp", "visible": ["nlp"]}
    late = words(explanation.render(ask(file, ask="explain", kind=None, name="late", **only)))
    assert "(1 job ahead)" in late
    assert "(another namespace's) vision Waiting 1" in late
    victim = words(explanation.render(ask(file, ask="explain", kind=None, name="sweep-3", **only)))
    assert "Another namespace's job, of queue vision, took its place." in victim
    shown = words(nodes.render(ask(file, ask="nodes", names=["l40s-1"], **only), in_detail=True))
    assert "(another namespace's) serving 0.75" in shown
    listed = ask(file, ask="jobs", waiting=True, **only) | {"onlyNamespaces": ["nlp"]}
    assert "Only namespaces that you may see are listed: nlp." in words(jobs.render(listed, None))


def test_other_namespaces_victims_that_are_alike_are_listed_once(tmp_path):
    standing = [node("n", 8), queue("a"), queue("b", guarantee=8)]
    campus = Campus(standing, [pods("theirs", 4, 2, queue="a", namespace="nlp")])
    question = {"ask": "what-if", "objects": [pod("owed", 6, queue="b")], "drain": []}
    answer = ask(
        campus.save(tmp_path / "saved"), namespace="default", visible=["default"], **question
    )
    shown = words(what_if.render(answer)).partition("Would be evicted (3) ")[2]
    assert shown.startswith("(another namespace's): queue a; and 2 more like it 1 pod")
    assert shown.count("another namespace's") == 1


def test_what_if_lists_starts_waits_and_evictions(campus):
    def outcome(*objects):
        answer = ask(campus, ask="what-if", namespace="default", objects=objects, drain=[])
        return words(what_if.render(answer))

    assert outcome(queue("idle")).startswith("Nothing would change")
    shown = outcome(pod("small", 1, cpu=1, queue="serving"), pod("huge", 9))
    assert (
        "Would start (1) Pod/small (new): namespace default, queue serving, 1 pod, 1 GPU On l40s-1."
        in shown
    )
    assert re.search(r"Would wait \(1\) Pod/huge \(new\): .* NEVER\. Unschedulable", shown)
    shown = outcome(pod("owed", 4, cpu=1, queue="vision"))
    assert re.search(r"Would be evicted \(1\) Pod/sweep-\d.* 1 pod, cause Guarantee", shown)
