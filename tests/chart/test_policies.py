"""What the admission policies refuse and allow. No Muster runs, and there is no webhook."""

from contextlib import closing

import pytest

from muster.objects.manifests import container, pod
from muster.sandbox.api import STRATEGIC_PATCH, Api, ApiError
from muster.sandbox.polling import wait_for

VISIBLE = "NVIDIA_VISIBLE_DEVICES"
WRITTEN = {
    "muster.sh/gpu-devices": "GPU-mine",
    "muster.sh/gpu-granted": "0.5",
    "muster.sh/gpu-memory-mib": "8192",
    "muster.sh/gpu-percent": "50",
}
BOOKING = {
    "muster.sh/charged-to": "team",
    "muster.sh/protected": "true",
    "muster.sh/gang-start": "2026-01-01T00:00:00Z",
}


def refusal(write, *arguments, **options):
    try:
        write(*arguments, **options)
    except ApiError as error:
        return error.message if error.status == 403 else f"unexpected: {error}"
    return ""


def dry_run(api, manifest):
    return refusal(api.request, "POST", api.path("Pod") + "?dryRun=All", manifest)


def binding(name, annotations):
    meta = {"name": name, "annotations": annotations}
    return {"apiVersion": "v1", "kind": "Binding", "metadata": meta, "target": {"name": "n"}}


def setting(*entries):
    return container("it", env=[{"name": VISIBLE, **entry} for entry in entries])


def from_field(path):
    return {"valueFrom": {"fieldRef": {"fieldPath": path}}}


CONTRACT = from_field("metadata.annotations['muster.sh/gpu-devices']")


@pytest.fixture(autouse=True)
def in_force(api):
    probes = [pod("p", annotations=WRITTEN), pod("p", containers=[setting({"value": "all"})])]
    wait_for(lambda: all(dry_run(api, each) for each in probes), "the policies to take effect")


@pytest.fixture
def bound(plane, api):
    """A sharing pod that Muster's ServiceAccount has bound."""
    api.create(pod("bound", fraction=0.5))
    with closing(Api(plane.server, plane.authority, plane.token_for())) as muster:
        path = api.path("Pod", "bound") + "/binding"
        muster.request("POST", path, binding("bound", WRITTEN | BOOKING))
    return "bound"


def test_not_even_an_administrator_sets_a_written_annotation_by_any_route(api):
    api.create(pod("waiting", fraction=0.5))
    for key, value in WRITTEN.items():
        one = {key: value}
        patch = {"metadata": {"annotations": one}}
        answers = [
            dry_run(api, pod("new", fraction=0.5, annotations=one)),
            dry_run(api, pod("foreign", annotations=one, schedulerName="default-scheduler")),
            refusal(api.patch, "Pod", "waiting", patch),
            refusal(api.patch, "Pod", "waiting", patch, subresource="status"),
            *(
                refusal(api.request, "POST", path, binding("waiting", one))
                for path in (api.path("Pod", "waiting") + "/binding", api.path("Binding"))
            ),
        ]
        wanted = f"only Muster may set, change or remove the annotation {key};"
        assert [answer for answer in answers if wanted not in answer] == []


def test_a_booking_comes_only_with_a_binding(api):
    api.create(pod("waiting", 1))
    for key, value in BOOKING.items():
        patch = {"metadata": {"annotations": {key: value}}}
        assert f"annotation {key};" in refusal(api.patch, "Pod", "waiting", patch)
    answer = dry_run(api, pod("copy", 1, annotations=BOOKING))
    assert all(words in answer for words in (*BOOKING, "leave it out of a new pod"))
    api.request("POST", api.path("Pod", "waiting") + "/binding", binding("waiting", BOOKING))


def test_what_muster_wrote_cannot_be_changed_or_removed(api, bound):
    changes = [None, *({key: value} for key in WRITTEN | BOOKING for value in (None, "", "1"))]
    for annotations in changes:
        patch = {"metadata": {"annotations": annotations}}
        for subresource in ("", "status"):
            assert "only Muster" in refusal(api.patch, "Pod", bound, patch, subresource=subresource)
        # These two drop a change of metadata by themselves.
        for subresource in ("resize", "ephemeralcontainers"):
            api.patch("Pod", bound, patch, subresource=subresource)
    assert (WRITTEN | BOOKING).items() <= api.get("Pod", bound)["metadata"]["annotations"].items()


def test_everything_else_can_still_be_done_to_a_bound_sharer(api, bound):
    meta = {"labels": {"a": "b"}, "annotations": {"c": "d"}, "finalizers": ["example.com/wait"]}
    api.patch("Pod", bound, {"metadata": meta})
    api.patch("Pod", bound, {"status": {"phase": "Running"}}, subresource="status")
    api.request("PUT", api.path("Pod", bound), api.get("Pod", bound))
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": bound}}
    api.request("POST", api.path("Pod", bound) + "/eviction", eviction)
    api.delete("Pod", bound, gracePeriodSeconds=0)
    api.patch("Pod", bound, {"metadata": {"finalizers": None}})
    assert api.find("Pod", bound) is None


def test_another_schedulers_pods_name_their_cards_and_are_bound_as_ever(api):
    everything = [setting({"value": "all"})]
    api.create(pod("foreign", containers=everything, schedulerName="default-scheduler"))
    api.request("POST", api.path("Pod", "foreign") + "/binding", binding("foreign", {"a": "b"}))
    assert api.get("Pod", "foreign")["spec"]["nodeName"] == "n"


def test_musters_pods_take_the_variable_from_the_annotation_or_set_it_to_void(api):
    # An empty value means the same as void, and MPI's operators give their launchers one.
    for good in ([], [{}], [CONTRACT], [{"value": "void"}], [{"value": "void"}, CONTRACT]):
        assert dry_run(api, pod("p", containers=[setting(*good)])) == ""
    bad = [
        [{"value": "all"}],
        [{"value": "$(CARD)"}],
        [from_field("metadata.annotations['mine']")],
        [{"valueFrom": {"configMapKeyRef": {"name": "cards", "key": "card"}}}],
        [CONTRACT, {"value": "0"}],
    ]
    for entries in bad:
        for field in ("containers", "initContainers"):
            answer = dry_run(api, pod("p", **{field: [setting(*entries)]}))
            assert f'container "it" sets {VISIBLE}' in answer


def test_an_ephemeral_container_keeps_the_same_rule(api, bound):
    def debug(entry):
        patch = {"spec": {"ephemeralContainers": [setting(entry) | {"resources": {}}]}}
        options = {"subresource": "ephemeralcontainers", "content_type": STRATEGIC_PATCH}
        return refusal(api.patch, "Pod", bound, patch, **options)

    assert f"sets {VISIBLE}" in debug({"value": "all"})
    assert debug(CONTRACT) == ""


def test_a_user_may_remove_the_note_on_a_suspended_job_but_not_write_it(plane, api):
    def note(value):
        return {"metadata": {"annotations": {"muster.sh/suspended": value}}}

    spec = {"restartPolicy": "Never", "containers": [container()]}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "j"}}
    api.create(job | {"spec": {"suspend": True, "template": {"spec": spec}}})
    plane.kubectl("create", "role", "jobs", "--verb=*", "--resource=jobs,jobs/status")
    plane.kubectl("create", "rolebinding", "jobs", "--role=jobs", "--serviceaccount=default:user")
    plane.kubectl("create", "serviceaccount", "user")
    token = plane.kubectl("create", "token", "user").strip()
    with (
        closing(Api(plane.server, plane.authority, token)) as user,
        closing(Api(plane.server, plane.authority, plane.token_for())) as muster,
    ):
        wait_for(lambda: "only Muster" in refusal(user.patch, "Job", "j", note("{}")), "a refusal")
        muster.patch("Job", "j", note("Muster's"))
        for route in ("", "status"):
            assert "only Muster" in refusal(user.patch, "Job", "j", note("{}"), subresource=route)
        user.patch("Job", "j", {"spec": {"parallelism": 2}})
        user.patch("Job", "j", note(None))
    plane.kubectl("delete", "role/jobs", "rolebinding/jobs", "serviceaccount/user")


def test_a_gated_pods_booking_and_checks_are_not_its_owners_to_change(plane, api):
    def annotate(client, annotations):
        return refusal(client.patch, "Pod", "gated", {"metadata": {"annotations": annotations}})

    uid = api.create(pod("gated", schedulerName="other"))["metadata"]["uid"]
    plane.kubectl("create", "role", "pods", "--verb=patch", "--resource=pods")
    plane.kubectl("create", "rolebinding", "pods", "--role=pods", "--serviceaccount=default:owner")
    plane.kubectl("create", "serviceaccount", "owner")
    token = plane.kubectl("create", "token", "owner").strip()
    with closing(Api(plane.server, plane.authority, token)) as owner:
        wait_for(lambda: "only Muster" in annotate(owner, {"muster.sh/booking": uid}), "a refusal")
        assert annotate(owner, {"muster.sh/booking": "a copy's"}) == ""
        assert annotate(api, {"muster.sh/booking": uid}) == ""
        assert "only Muster" in annotate(owner, {"muster.sh/booking": None})
        assert "verb approve" in annotate(owner, {"check.muster.sh/scan": "Ready"})
        assert annotate(owner, {"check.muster.sh/scan": "Pending", "note": "mine"}) == ""
    plane.kubectl("delete", "role/pods", "rolebinding/pods", "serviceaccount/owner")
