"""What other schedulers' GPU requests become. `test_webhook` has the API server ask."""

import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from muster.config import parse_settings
from muster.objects.manifests import container, pod
from muster.objects.names import GPU
from muster.server.gpu_dialects import FOREIGN_RESOURCES, RESOURCES, Untranslatable
from muster.server.translation import NOT_HONOURED_KEY, translate

DOMAINS = {"v": "volcano.sh", "n": "nvidia.com", "k": "koordinator.sh", "m": "muster.sh"}


def pairs(text):
    """`v/vgpu-number=1 mps=true`, with each domain by its first letter."""
    found = {}
    for key, value in (each.split("=") for each in text.split()):
        letter, _, name = key.rpartition("/")
        found[f"{DOMAINS[letter]}/{name}" if letter else name] = value
    return found


def asking(*resources, annotations=""):
    containers = [
        container(name, cpu=1, resources=pairs(each))
        for name, each in zip("abc", resources or [""], strict=False)
    ]
    return pod("p", containers=containers, annotations=pairs(annotations))


def translated(manifest, shares="{}"):
    """The patch must give the same pod, and a second call must find nothing to do."""
    settings = parse_settings(f"shares: {shares}").shares
    changed, patched = copy.deepcopy(manifest), copy.deepcopy(manifest)
    patch, warnings = translate(changed, settings)
    for step in patch:
        *way, field = step["path"].split("/")[1:]
        owner = patched
        for key in way:
            owner = owner[int(key) if key.isdigit() else key]
        owner[field] = step["value"]
    assert patched == changed
    assert translate(changed, settings) == ([], [])
    annotations = changed["metadata"].get("annotations") or {}
    assert annotations.pop(NOT_HONOURED_KEY, "") == "; ".join(warnings)
    return annotations, [each["resources"] for each in changed["spec"]["containers"]], warnings


@pytest.mark.parametrize(
    ("asked", "meant", "not_honoured"),
    [
        ("v/vgpu-number=2 v/vgpu-memory=3k", "m/gpu-memory=3000Mi m/gpu-count=2", []),
        ("v/vgpu-memory=1024 v/vgpu-cores=0", "m/gpu-memory=1024Mi", []),
        ("v/vgpu-number=1 v/vgpu-memory-percentage=50 v/vgpu-cores=50", "m/gpu-fraction=0.5", []),
        ("v/vgpu-number=1 v/vgpu-memory=1e3 v/vgpu-cores=50", "m/gpu-memory=1000Mi", ["cores 50"]),
        ("v/vgpu-number=2", 2, []),
        ("v/gpu-memory=2048", "m/gpu-memory=2048Mi", []),
        ("v/gpu-number=3", 3, []),
        ("n/gpu=2 n/gpumem-percentage=5", "m/gpu-fraction=0.05 m/gpu-count=2", []),
        ("n/gpumem=8k n/priority=0", "m/gpu-memory=8000Mi", ["priority 0"]),
        ("n/gpu=1 n/gpumem=500 n/gpumem-percentage=9", "m/gpu-memory=500Mi", ["percentage 9"]),
        ("n/gpu=2 n/gpumem-percentage=100 n/gpucores=100", 2, []),
        ("n/gpu=1 n/gpumem=3k n/gpucores=100", 1, ["gpumem 3000"]),
        ("n/gpu=1 n/gpucores=30", 1, ["gpucores 30"]),
        ("n/gpu=1 n/gpumem=0 v/vgpu-number=0", 1, []),
        ("n/gpu=0 n/gpumem=3k", 0, ["gpumem 3000"]),
        ("n/gpu=0 k/gpu=40", "m/gpu-fraction=0.4", []),
        ("k/gpu=100", 1, []),
        ("k/gpu=400", 4, []),
        ("k/gpu-core=200 k/gpu-memory-ratio=200", 2, []),
        ("k/gpu-core=100 k/gpu-memory-ratio=60", "m/gpu-fraction=0.6", ["gpu-core 100"]),
        ("k/gpu-memory=2G", "m/gpu-memory=2000000000", []),
        ("k/gpu.shared=4 k/gpu-memory=160Gi", "m/gpu-memory=40960Mi m/gpu-count=4", []),
        (
            "k/gpu.shared=4 k/gpu-core=200 k/gpu-memory-ratio=200",
            "m/gpu-fraction=0.5 m/gpu-count=4",
            [],
        ),
    ],
)
def test_resources_become_a_share_or_whole_cards(asked, meant, not_honoured):
    annotations, (_, resources), warnings = translated(asking("", asked))
    is_share = isinstance(meant, str)
    assert annotations == (pairs(f"{meant} m/gpu-container=b") if is_share else {})
    whole = {GPU: str(meant)} if meant and not is_share else {}
    assert resources == {"requests": {"cpu": "1", **whole}, "limits": whole}
    assert len(warnings) == len(not_honoured)
    for warning, words in zip(warnings, not_honoured, strict=True):
        assert f"{words} is not honoured: " in warning


@pytest.mark.parametrize(
    ("asked", "added"),
    [
        ("gpu-fraction=0.25", "m/gpu-fraction=0.25"),
        (
            "gpu-memory=2000 gpu-fraction-num-devices=2 gpu-fraction-container-name=a",
            "m/gpu-memory=2000Mi m/gpu-count=2 m/gpu-container=a",
        ),
        ("gpu-memory=2048 m/gpu-memory=2Gi", ""),
        ("gpu-fraction=.5 m/gpu-count=2", "m/gpu-fraction=.5"),
    ],
)
def test_kais_annotations_get_musters_beside_them(asked, added):
    annotations, _, warnings = translated(asking(annotations=asked))
    assert (annotations, warnings) == (pairs(f"{asked} {added}"), [])


def test_a_choice_of_enforcement_is_honoured_only_if_it_is_the_operators():
    kai = asking(annotations="gpu-fraction=0.5 mps=true")
    koordinator = pod("p", labels=pairs("k/gpu-isolation-provider=HAMi-core"))
    for manifest, enforcement in ((kai, "mps"), (koordinator, "hami")):
        (warning,) = translated(manifest)[2]
        assert warning.endswith(f"is not honoured: shares.enforcement is not {enforcement}")
        assert translated(manifest, f"{{enforcement: {enforcement}}}")[2] == []


def test_a_container_that_is_named_for_no_share_is_only_remarked_on():
    annotations, _, (warning,) = translated(asking(annotations="gpu-fraction-container-name=a"))
    assert list(annotations) == ["gpu-fraction-container-name"]
    assert "asks for no share" in warning


def test_whole_cards_may_go_to_several_containers_and_a_share_to_an_init_container():
    _, resources, _ = translated(asking("k/gpu=200", "v/vgpu-number=1", "n/gpu=1"))
    assert [each["limits"] for each in resources] == [{GPU: "2"}, {GPU: "1"}, {GPU: "1"}]
    init = container("init", resources=pairs("k/gpu=50"))
    assert translated(pod("p", initContainers=[init]))[0]["muster.sh/gpu-container"] == "init"


def test_a_pod_in_musters_own_words_is_left_alone():
    for manifest in (pod("p"), pod("p", 8), pod("p", fraction="half", cards=2)):
        assert translate(manifest, parse_settings("").shares) == ([], [])


def with_request(manifest, request):
    manifest["spec"]["containers"][0]["resources"]["requests"] = pairs(request)
    return manifest


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (asking("n/gpumem=100", "k/gpu=50"), 'containers "a" and "b" each ask for a share'),
        (asking("n/gpu=1", "n/gpumem=100"), '"b" asks for a share of a card and "a" for whole'),
        (asking("n/gpu=1 v/vgpu-memory=100"), "two ways to ask for GPUs"),
        (asking("k/gpu=50 k/gpu-core=50"), "two ways to ask for GPUs"),
        (asking("n/gpumem=4Gi"), "write a bare number of MiB"),
        (asking("k/gpu-memory=4096"), "write a unit"),
        (asking("k/gpu-memory=1 k/gpu.shared=2"), "write a unit"),
        (asking("n/gpu=500m n/gpumem=100"), 'nvidia.com/gpu "500m" must be a whole number'),
        (asking("v/vgpu-number=-1"), "must be a whole number"),
        (asking("v/vgpu-number=1e999999999"), "must be a whole number"),
        (asking("n/gpumem-percentage=101"), 'container "a": nvidia.com/gpumem-percentage 101'),
        (asking("k/gpu=150"), "above 100 and no multiple"),
        (asking("k/gpu-core=50"), "give one of"),
        (asking("k/gpu-memory=1Gi k/gpu-memory-ratio=50"), "give one of"),
        (asking("k/gpu.shared=3 k/gpu-memory-ratio=100"), "divided evenly among 3 cards"),
        (asking("k/gpu.shared=2 k/gpu-memory-ratio=400"), "over 100 percent"),
        (with_request(asking("k/gpu=50"), "k/gpu=25"), "the request and the limit"),
        (asking("k/gpu=50", annotations="m/gpu-fraction=0.25"), "keep one request"),
        (asking("k/gpu=50", annotations="m/gpu-count=2"), "keep one request"),
        (asking("k/gpu=50", "", annotations="m/gpu-container=b"), "keep one request"),
        (asking("k/gpu=50", annotations="gpu-memory=100"), "keep one request"),
        (asking(annotations="gpu-fraction=0.5 gpu-memory=100"), "both given"),
        (asking(annotations="gpu-fraction=1"), 'gpu-fraction "1" must be a number above 0'),
        (asking(annotations="gpu-fraction=500m"), "must be a number above 0"),
        (asking(annotations="gpu-fraction="), "must be a number above 0"),
        (asking(annotations="gpu-memory=2Gi"), "must be a bare whole number of MiB"),
        (asking(annotations="gpu-memory=1 gpu-fraction-num-devices=1.5"), "whole number of cards"),
        (asking(annotations="gpu-fraction-num-devices=2"), "needs gpu-fraction or gpu-memory"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_request_that_cannot_be_translated_is_refused_with_its_cause(manifest, cause):
    with pytest.raises(Untranslatable, match=cause):
        translated(manifest)


AMOUNTS = st.sampled_from(["0", "1", "2", "30", "100", "200", "3k", "8Gi"])


@given(st.dictionaries(st.sampled_from(sorted(RESOURCES)), AMOUNTS, max_size=4))
def test_any_mix_of_resources_is_refused_or_leaves_none_that_a_kubelet_would_refuse(resources):
    try:
        annotations, (left,), warnings = translated(pod("p", resources=resources))
    except Untranslatable:
        return
    assert FOREIGN_RESOURCES.isdisjoint([*left["requests"], *left["limits"]])
    assert not (annotations and GPU in left["limits"])
    assert not any("; " in each for each in warnings)
