"""Whatever the agent finds on its node, it goes on, or says which file it cannot read."""

import json
from contextlib import closing

import pytest
import structlog
from fuzzing import ODD_WORDS, altered, fuzz, garbled, saved
from hypothesis import given
from hypothesis import strategies as st

from muster.agent.node.guard import Guard
from muster.agent.node.machine import Machine, Unreadable
from muster.agent.node.store import Store
from muster.agent.pods import read_pod
from muster.agent.usage import Usage
from muster.config import parse_settings
from muster.config.qos import BATCH_CPU, BATCH_MEMORY, LABEL
from muster.objects.manifests import pod
from muster.sandbox.cgroups import Kind
from muster.sandbox.node_tree import NodeTree

SETTINGS = parse_settings("overcommit: {enabled: true, warmUp: 0}")
NOW = 1_800_000_000
PODS = [
    pod("batch", resources={BATCH_CPU: 1000, BATCH_MEMORY: "1Gi"}),
    pod("service", cpu=2, memory="1Gi", labels={LABEL: "Exclusive"}),
]


def serve(tree, status, pods=None):
    """Two surveys of a new agent. Returns the status that it reports."""
    with structlog.testing.capture_logs(), closing(Store(tree.state)) as store:
        guard = Guard(Machine(tree.proc, tree.sys, tree.cpu_manager_state), tree.root, store)
        if pods:
            guard.configure(SETTINGS.agent)
            guard.know(pods)
        usage = Usage(status)
        for now in (0, 10):
            if survey := guard.run_pass(now):
                usage.add(survey, guard, SETTINGS, NOW + now)
                report = usage.report(guard, NOW + now)
                status = json.loads(json.dumps(report, allow_nan=False))["status"]
        return status


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """A tree on which an agent was killed, the text of each file, and that agent's status."""
    folder = tmp_path_factory.mktemp("node")
    tree, pods = NodeTree(folder, Kind(2), cpus=8), []
    for number, each in enumerate(PODS):
        each = each | {"metadata": each["metadata"] | {"uid": f"uid-{number}"}}
        pods.append(read_pod(each | {"status": tree.start(each)}, False))
    status = serve(tree, {}, pods)
    texts = {file: file.read_text() for file in sorted(folder.rglob("*")) if file.is_file()}
    return tree, texts, status


def put_back(texts):
    for file, text in texts.items():
        if file.read_bytes() != text.encode():
            saved(file, text)


@fuzz(12)
@given(st.data())
def test_any_state_of_the_last_agent_is_used_or_gone_without(node, data):
    tree, texts, status = node
    put_back(texts)
    name = data.draw(st.sampled_from(["journal.json", "knowledge.json", "checkpoint"]))
    text = json.dumps(data.draw(altered(json.loads(status.get(name) or texts[tree.state / name]))))
    if name in status:
        status = status | {name: text}
    else:
        saved(tree.state / name, text)
    assert serve(tree, status)["conditions"]


@fuzz(12)
@given(st.data())
def test_any_file_of_the_kernel_is_used_or_named(node, data):
    tree, texts, status = node
    put_back(texts)
    own = [each for each in texts if tree.root not in each.parents]
    file = data.draw(st.sampled_from(own) | st.sampled_from(list(texts)))
    saved(file, data.draw(garbled(texts[file], ODD_WORDS)))
    try:
        said = serve(tree, status) and str(file)
    except Unreadable as error:
        said = str(error)
    assert said.startswith(str(file))


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("state/journal.json", "cpu.idle", "\\u0000"),
        ("state/knowledge.json", "uid-0", "\\u0000"),
        ("proc/pressure/memory", "avg60=0.00", "avg60=nan"),
        ("cgroup/kubepods.slice/cpu.stat", "usage_usec 0", f"usage_usec {10**400}"),
        ("checkpoint", "[2000,0]", f"[{10**400},0]"),
    ],
    ids=lambda value: value[:30],
)
def test_what_no_path_or_float_can_hold_is_gone_without(node, name, old, new):
    tree, texts, status = node
    put_back(texts)
    file = tree.root.parent / name
    text = status.get(name) or texts[file]
    assert old in text
    if name in status:
        status = status | {name: text.replace(old, new)}
    else:
        saved(file, text.replace(old, new))
    assert serve(tree, status)["conditions"]


def test_a_vast_list_of_cpus_is_not_spelt_out(node):
    tree, texts, status = node
    put_back(texts)
    saved(tree.sys / "devices/system/cpu/online", "0-999999999999")
    with pytest.raises(Unreadable, match="online: not as the kernel writes it: it names over"):
        serve(tree, status)
