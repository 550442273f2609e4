"""What each container of a new pod is given. `test_webhook` has the API server ask."""

import copy
import re

import pytest

from muster.config import parse_settings
from muster.objects.manifests import container, pod
from muster.server.delivery import CONTAINER_KEY, SHARED_CARDS, VISIBLE, deliver

BOUND = {
    "muster.sh/gpu-devices": "GPU-a",
    "muster.sh/gpu-memory-mib": "8192",
    "muster.sh/gpu-percent": "20",
}
ALL = {"name": VISIBLE, "value": "all"}


def admit(manifest, shares="{}"):
    """The pod as changed, and the warnings. A second call must find nothing to do."""
    settings = parse_settings(f"shares: {shares}").shares
    manifest = copy.deepcopy(manifest)
    patch, warnings = deliver(manifest, settings)
    for step in patch:
        *way, field = step["path"].split("/")[1:]
        owner = manifest
        for key in way:
            owner = owner[int(key) if key.isdigit() else key]
        owner[field] = step["value"]
    assert deliver(manifest, settings) == ([], [])
    return manifest["spec"], warnings


def environment(of):
    """As the kubelet makes it, once the pod is bound."""
    values = {}
    for entry in of.get("env", ()):
        if path := entry.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath"):
            values[entry["name"]] = BOUND.get(path.split("'")[1], "from a field")
        else:
            text = entry.get("value", "")
            values[entry["name"]] = re.sub(r"\$\((\w+)\)", lambda name: values[name[1]], text)
    return values


def cards(spec):
    everyone = [*spec["containers"], *spec.get("initContainers", ())]
    return {each["name"]: environment(each).get(VISIBLE) for each in everyone}


def sharer(*containers, named=None, **rest):
    annotations = {} if named is None else {CONTAINER_KEY: named}
    containers = list(containers) or [container()]
    return pod("p", fraction=0.2, annotations=annotations, containers=containers, **rest)


@pytest.mark.parametrize(
    ("named", "written_by_hand", "chosen"),
    [
        (None, [], ["a"]),
        ("b", [], ["b"]),
        ("init", [], ["init"]),
        (" sidecar ", [], ["sidecar"]),
        (None, ["b"], ["b"]),
        (None, ["b", "init"], ["b", "init"]),
        ("a", ["init"], ["a", "init"]),
        ("not-added-yet", [], []),
    ],
)
def test_the_card_goes_to_the_chosen_containers_and_the_rest_see_none(
    named, written_by_hand, chosen
):
    a, b, init, sidecar = (
        container(name, env=[SHARED_CARDS] if name in written_by_hand else [])
        for name in ("a", "b", "init", "sidecar")
    )
    inits = [init, sidecar | {"restartPolicy": "Always"}]
    spec, warnings = admit(sharer(a, b, named=named, initContainers=inits))
    seen = cards(spec)
    assert seen == {name: "GPU-a" if name in chosen else "void" for name in seen}
    assert warnings == []


def test_with_no_enforcement_a_container_learns_its_limits_and_can_refer_to_them():
    own = {"name": "FLAGS", "value": "--memory=$(MUSTER_GPU_MEMORY_MIB)"}
    spec, warnings = admit(sharer(container(env=[own, ALL])))
    assert environment(spec["containers"][0]) == {
        VISIBLE: "GPU-a",
        "MUSTER_GPU_MEMORY_MIB": "8192",
        "MUSTER_GPU_PERCENT": "20",
        "FLAGS": "--memory=8192",
    }
    assert not {"volumes", "runtimeClassName"} & spec.keys()
    assert [VISIBLE in each for each in warnings] == [True]


def test_the_device_plugins_containers_are_left_to_it():
    asks = {
        "whole": {"nvidia.com/gpu": 1},
        "sliced": {"nvidia.com/gpu.shared": 1},
        "mig": {"nvidia.com/mig-1g.5gb": 2},
        "renamed": {"nvidia.com/l40s": 1},
        "zero": {"nvidia.com/gpu": 0},
        "nic": {"nvidia.com/hostdev": 1},
        "amd": {"amd.com/gpu": 1},
    }
    containers = [container(name, resources=each, env=[ALL]) for name, each in asks.items()]
    spec, warnings = admit(pod("p", containers=containers), "{pluginResources: [nvidia.com/l40s]}")
    hidden = dict.fromkeys(["zero", "nic", "amd"], "void")
    assert cards(spec) == dict.fromkeys(asks) | hidden
    assert [each.split('"')[1] for each in warnings] == list(asks)


def test_a_pod_of_whole_gpus_is_not_changed():
    settings = parse_settings("shares: {enforcement: hami, runtimeClassName: nvidia}")
    assert deliver(pod("p", 8), settings.shares) == ([], [])


def test_a_pod_that_asks_for_no_share_cannot_keep_the_variable_to_ask_later_without_limits():
    spec, _ = admit(pod("p", containers=[container(env=[SHARED_CARDS])]), "{enforcement: hami}")
    assert cards(spec) == {"main": "void"}


def test_a_runtime_class_of_the_pods_own_stays():
    setting = "{runtimeClassName: nvidia}"
    assert admit(sharer(), setting)[0]["runtimeClassName"] == "nvidia"
    assert admit(sharer(runtimeClassName="kata"), setting)[0]["runtimeClassName"] == "kata"


def mounted(spec, index=0):
    volumes = {each["name"]: each for each in spec["volumes"]}
    assert len(volumes) == len(spec["volumes"])
    return {
        each["mountPath"]: volumes[each["name"]].get("hostPath", {}).get("path")
        for each in spec["containers"][index]["volumeMounts"]
    }


def test_hami_gets_its_library_and_limits_whatever_the_container_says():
    own = ["CUDA_DEVICE_MEMORY_LIMIT", "CUDA_DEVICE_MEMORY_LIMIT_0", "CUDA_DEVICE_SM_LIMIT_1"]
    greedy = container("a", env=[SHARED_CARDS, *({"name": name, "value": "99g"} for name in own)])
    manifest = sharer(greedy, container("b", env=[SHARED_CARDS]), container("c"))
    spec, warnings = admit(manifest, "{enforcement: hami, hami: {library: /opt/libvgpu.so}}")

    a, b, _ = map(environment, spec["containers"])
    assert {name: value for name, value in a.items() if "LIMIT" in name} == {
        "CUDA_DEVICE_MEMORY_LIMIT": "8192m",
        "CUDA_DEVICE_SM_LIMIT": "20",
    }
    assert mounted(spec)[a["LD_PRELOAD"]] == "/opt/libvgpu.so"
    assert mounted(spec, 1)["/tmp/vgpulock"] == "/tmp/vgpulock"
    cache = "CUDA_DEVICE_MEMORY_SHARED_CACHE"
    assert a[cache] != b[cache]
    assert a[cache].rpartition("/")[0] in mounted(spec)
    assert "volumeMounts" not in spec["containers"][2]
    assert len(warnings) == len(own)


@pytest.mark.parametrize(
    ("own", "preloaded"),
    [
        ({"value": "libtcmalloc.so"}, "/run/muster/libvgpu.so:libtcmalloc.so"),
        ({}, "/run/muster/libvgpu.so"),
        (
            {"valueFrom": {"fieldRef": {"fieldPath": "metadata.annotations['preload']"}}},
            "/run/muster/libvgpu.so:from a field",
        ),
    ],
)
def test_hami_keeps_what_the_container_preloads(own, preloaded):
    manifest = sharer(container(env=[{"name": "LD_PRELOAD", **own}]))
    spec, _ = admit(manifest, "{enforcement: hami}")
    assert environment(spec["containers"][0])["LD_PRELOAD"] == preloaded


def test_mps_gets_a_limit_for_each_card_and_the_daemons_folders():
    own_shm = container(volumeMounts=[{"name": "shm", "mountPath": "/dev/shm"}])
    manifest = sharer(own_shm, cards=2, volumes=[{"name": "shm", "emptyDir": {}}])
    spec, (warning,) = admit(manifest, "{enforcement: mps}")
    seen = environment(spec["containers"][0])
    assert seen["CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"] == "0=8192M,1=8192M"
    assert seen["CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"] == "20"
    assert mounted(spec) == {
        seen["CUDA_MPS_PIPE_DIRECTORY"]: "/run/nvidia/mps/pipe",
        "/dev/shm": "/run/nvidia/mps/shm",
    }
    assert "/dev/shm" in warning


@pytest.mark.parametrize("count", ["two", "", "-1", "9" * 30, "9" * 5000])
def test_a_bad_count_is_left_for_validation_and_makes_nothing_huge(count):
    spec, _ = admit(sharer(cards=count), "{enforcement: mps}")
    limits = environment(spec["containers"][0])["CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"]
    assert 1 <= limits.count("=") <= 1024


def test_a_warning_keeps_a_containers_name_as_text():
    _, (warning,) = admit(pod("p", containers=[container("a\x1b[2J\n" * 50, env=[ALL])]))
    assert warning.isprintable()
