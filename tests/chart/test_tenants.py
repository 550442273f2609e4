"""What a user with the role `edit` in one namespace can and cannot get. No webhook runs."""

from contextlib import closing, contextmanager
from functools import partial

import pytest
from people import Person, grant
from serving import replica_set

from muster.cluster.users import user_label
from muster.objects.amounts import amounts
from muster.objects.manifests import container, job, namespace, node, pod, pod_group, queue
from muster.objects.names import GPU, HOLDER, QUEUE, USER
from muster.objects.pods import node_of, waiting_reason
from muster.sandbox import definitions
from muster.sandbox.api import Api, ApiError
from muster.sandbox.polling import wait_for

ADA, OWN, BO = "ada@example.com", {USER: "ada_example.com"}, {USER: "bo"}
OPERATOR = "system:serviceaccount:default:operator"
ADMITTED = {"muster.sh/admitted": "0a.1/0"}
HOLLOW = dict.fromkeys(ADMITTED, "")
OTHER = {"schedulerName": "default-scheduler"}
GATED = OTHER | {"schedulingGates": [{"name": "muster.sh/admission"}, {"name": "a.io/own"}]}
EVERY_CARD = {"containers": [container(env=[{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}])]}
CDI = {"cdi.k8s.io/mine": "nvidia.com/gpu=all"}
SPARK = "sparkoperator.k8s.io/v1beta2"
NOT_YOURS = 'may only be your own, "ada_example.com"'


def owned(manifest, kind="Job"):
    owner = {"apiVersion": "batch/v1", "kind": kind, "name": "bos", "uid": "1"}
    return manifest | {"metadata": manifest["metadata"] | {"ownerReferences": [owner]}}


def labelled(manifest, labels):
    return manifest | {"metadata": manifest["metadata"] | {"labels": labels}}


def like_a_replica_set(kind, member):
    made = replica_set(member, 1) | {"kind": kind}
    del made["spec"]["replicas"]
    if kind == "ReplicationController":
        made["apiVersion"], made["spec"]["selector"] = "v1", made["spec"]["selector"]["matchLabels"]
    return made


def cron_job(member):
    spec = {"schedule": "@daily", "jobTemplate": {"spec": job(member)["spec"]}}
    return job(member) | {"kind": "CronJob", "spec": spec}


def spark(member):
    conf = {f"spark.kubernetes.driver.label.{USER}": member["metadata"]["labels"][USER]}
    spec = {"sparkConf": conf, "cores": 0.5, "deps": None}
    return {
        "apiVersion": SPARK,
        "kind": "SparkApplication",
        "metadata": {"name": "s"},
        "spec": spec,
    }


APPS = ("ReplicaSet", "Deployment", "StatefulSet", "DaemonSet", "ReplicationController")
OWNERS = [job, cron_job, spark, *(partial(like_a_replica_set, kind) for kind in APPS)]


def new(manifest):
    kind = f"{manifest['apiVersion']}/{manifest['kind']}"
    return lambda user: user.request("POST", user.path(kind) + "?dryRun=All", manifest)


def edit(target, spec=None, **metadata):
    kind, name, *part = target.split("/")
    patch = {"metadata": metadata, "spec": spec or {}}
    return lambda user: user.request(
        "PATCH",
        "/".join([user.path(kind, name), *part]) + "?dryRun=All",
        patch,
        "application/merge-patch+json",
    )


def bind(name, annotations):
    meta = {"name": name, "annotations": annotations}
    binding = {"apiVersion": "v1", "kind": "Binding", "metadata": meta, "target": {"name": "n"}}
    return lambda user: user.request("POST", user.path("Pod", name) + "/binding", binding)


def refusal(user, attempt):
    try:
        attempt(user)
    except ApiError as error:
        return error.message if error.status == 403 else f"unexpected: {error}"
    return ""


p = partial(pod, "p")
OWNED = owned(p())["metadata"]["ownerReferences"]
TO_BO = {"template": {"metadata": {"labels": BO}}}
TO_MUSTER = {"template": {"spec": {"schedulerName": "muster"}}}
SCRIPT = [container(args=['{"muster.sh/user":"bo"}'])]

# An honest use, the forgery that is nearest to it, and words of its refusal.
GUARDS = {
    "a pod's name": (new(p(labels=OWN)), new(p(labels=BO)), NOT_YOURS),
    "a gated pod's name": (new(p(labels=BO, **OTHER)), new(p(labels=BO, **GATED)), NOT_YOURS),
    "a job's name": (new(labelled(job(p()), OWN)), new(labelled(job(p()), BO)), NOT_YOURS),
    **{
        f"the name in a template of a {make(p(labels=BO))['kind']}": (
            new(make(p(labels=OWN, containers=SCRIPT))),
            new(labelled(make(p(labels=BO)), OWN)),
            NOT_YOURS,
        )
        for make in OWNERS
    },
    "naming a pod": (edit("Pod/bound", labels=OWN), edit("Pod/bound", labels=BO), "must stay"),
    "unnaming a pod": (
        edit("Pod/bos", labels={"a": "b"}),
        edit("Pod/bos", labels={USER: None}),
        "must stay",
    ),
    "naming an owner": (
        edit("ReplicaSet/other", labels=OWN),
        edit("ReplicaSet/other", labels=BO),
        NOT_YOURS,
    ),
    "naming a template": (
        edit("ReplicaSet/bos", {"replicas": 3}),
        edit("ReplicaSet/other", TO_BO),
        NOT_YOURS,
    ),
    "a pod under another's job": (new(owned(p(labels=OWN))), new(owned(p())), "ownerReferences"),
    "a pod moved there": (
        edit("Pod/bound", labels=OWN, ownerReferences=OWNED),
        edit("Pod/bound", ownerReferences=OWNED),
        "ownerReferences",
    ),
    "a job under another's": (
        new(owned(job(p()), "CronJob")),
        new(owned(job(p()))),
        "ownerReferences",
    ),
    "an owner there that turns to Muster": (
        edit("ReplicaSet/other", {"replicas": 3}),
        edit("ReplicaSet/other", TO_MUSTER),
        "ownerReferences",
    ),
    "a node by hand": (new(p(nodeName="n", **OTHER)), new(p(nodeName="n")), "nodeSelector"),
    "a bind by hand": (new(p()), bind("bos", {}), 'cannot create resource "pods/binding"'),
    "a status by hand": (new(p()), edit("Pod/bound/status"), 'cannot patch resource "pods/status"'),
    "a queue to charge": (
        edit("Pod/bound", labels={QUEUE: "theirs"}),
        edit("Pod/bound", annotations={"muster.sh/charged-to": "theirs"}),
        "only Muster",
    ),
    "a card by annotation": (
        new(p(fraction=0.5)),
        new(p(fraction=0.5, annotations={"muster.sh/gpu-devices": "GPU-a"})),
        "only Muster",
    ),
    "a card by variable": (new(p(**EVERY_CARD, **OTHER)), new(p(**EVERY_CARD)), "not its own"),
    "a card by CDI": (new(p(annotations=CDI, **OTHER)), new(p(annotations=CDI)), "not its own"),
    "a card by CDI, later": (
        edit("Pod/bos", annotations={"cdi.k8s.io/net": "a.io/nic=0"}),
        edit("Pod/bos", annotations=CDI),
        "not its own",
    ),
    "leaving the pool": (
        edit("Pod/gated", labels={"muster.sh/pool": "a"}),
        edit("Pod/bound", labels={"muster.sh/pool": "a"}),
        "must stay",
    ),
    "lifting the gate": (
        edit("Pod/gated", {"schedulingGates": [{"name": "muster.sh/admission"}]}),
        edit("Pod/gated", {"schedulingGates": [{"name": "a.io/own"}]}),
        "only Muster may lift",
    ),
    "passing for admitted": (
        new(p(queue="ours", **OTHER)),
        new(p(queue="ours", annotations=ADMITTED, **OTHER)),
        "only a job's controller",
    ),
    "the same by a template": (
        new(replica_set(p(**OTHER), 1)),
        new(replica_set(p(annotations=ADMITTED, **OTHER), 1)),
        "only Muster may put",
    ),
    "the same with no value": (
        new(replica_set(p(annotations={"a": ""}, **OTHER), 1)),
        new(replica_set(p(annotations=HOLLOW, **OTHER), 1)),
        "only Muster may put",
    ),
    "the same with a null, which an operator reads as empty": (
        new(spark(p(labels=OWN)) | {"spec": {"driver": {"annotations": {"a": None}}}}),
        new(spark(p(labels=OWN)) | {"spec": {"driver": {"annotations": dict.fromkeys(ADMITTED)}}}),
        "only Muster may put",
    ),
    "the same for an operator to hand down": (
        edit("ReplicaSet/other", annotations={"a": ""}),
        edit("ReplicaSet/other", annotations=HOLLOW),
        "only Muster may put",
    ),
    "leaving a job's account": (
        edit("Pod/admitted", annotations={"a": "b"}),
        edit("Pod/admitted", annotations=dict.fromkeys(ADMITTED)),
        "leave it as it is",
    ),
}

NO_QUEUE = "only through a queue"
STRICT = {"config": {"takeOver": ["kai"]}, "admissionPolicy": {"requireQueue": {"enabled": True}}}
STRICT_GUARDS = {
    "GPUs without a queue": (new(p(1, **GATED)), new(p(1, **OTHER)), NO_QUEUE),
    "a slice": (
        new(p(resources={"a.io/nic": 1, GPU: "0"}, **OTHER)),
        new(p(initContainers=[container("it", resources={"nvidia.com/mig-1g": 1})], **OTHER)),
        NO_QUEUE,
    ),
    "a claim": (new(p(claim="c")), new(p(claim="c", **OTHER)), NO_QUEUE),
    "a node by hand, in a pool that is not there": (
        new(p(1, schedulerName="kai-scheduler")),
        new(p(1, schedulerName="muster-x", nodeName="n")),
        NO_QUEUE,
    ),
    "any pod's variable": (new(p(**OTHER)), new(p(**EVERY_CARD, **OTHER)), "not its own"),
    "any pod's CDI annotation, later": (
        edit("Pod/other", annotations={"cdi.k8s.io/net": "a.io/nic=0"}),
        edit("Pod/other", annotations=CDI),
        "not its own",
    ),
    "an exponent that Kubernetes cuts to 32 bits": (
        new(p(resources={GPU: "0e4294967296"}, **OTHER)),
        new(p(resources={GPU: "8e-4294967296"}, **OTHER)),
        NO_QUEUE,
    ),
    "coming from a pool that is not there": (
        edit("Pod/kais", labels={"a": "b"}),
        edit("Pod/kais", labels={"muster.sh/pool": None}),
        "must stay",
    ),
}


def faults(user, guards):
    found = {}
    for name, (honest, forged, words) in guards.items():
        answers = refusal(user, honest), refusal(user, forged)
        if answers[0] or words not in answers[1] or "unexpected" in answers[1]:
            found[name] = answers
    return found


@contextmanager
def tenant(plane, name, *roles):
    with closing(Person(plane, name)) as user, grant(plane.api, name, *roles):
        wait_for(lambda: not refusal(user, new(p())), "the role to take effect")
        yield user


@pytest.fixture
def ada(plane, api):
    with tenant(plane, ADA) as user:
        wait_for(lambda: refusal(user, new(p(labels=BO))), "the policies to take effect")
        yield user


def test_each_honest_use_passes_and_its_forgery_is_refused(plane, api, ada):
    kind = definitions.definition(SPARK, "SparkApplication")
    rule = {"apiGroups": ["sparkoperator.k8s.io"], "resources": ["*"], "verbs": ["create"]}
    api.create_all(
        [
            pod("bos", labels=BO),
            pod("bound", 1),
            pod("gated", **GATED),
            pod("admitted", annotations=ADMITTED, **OTHER),
            replica_set(pod("bos", labels=BO), 1),
            owned(replica_set(pod("other", **OTHER), 1)),
            {"kind": "ClusterRole", "metadata": {"name": "spark"}, "rules": [rule]},
        ]
    )
    with closing(Api(plane.server, plane.authority, plane.token_for())) as muster:
        bind("bound", {"muster.sh/charged-to": "ours"})(muster)
    definitions.install(api, kind)
    try:
        with grant(api, ADA, "spark"):
            wait_for(lambda: NOT_YOURS in refusal(ada, new(spark(p(labels=BO)))), "the new kind")
            assert faults(ada, GUARDS) == {}
    finally:
        definitions.remove(api, kind)
        api.delete("ClusterRole", "spark")


def test_with_require_queue_no_pod_has_devices_without_one(plane, api, ada):
    api.create(pod("kais", schedulerName="kai-scheduler", labels={"muster.sh/pool": "x"}))
    api.create(pod("other", **OTHER))
    controller = Person(plane, "system:serviceaccount:kube-system:replicaset-controller")
    try:
        plane.install_chart(STRICT)
        wait_for(lambda: not faults(ada, STRICT_GUARDS), "each guard to hold")
        assert refusal(api, new(p(1, **OTHER))) == ""
        assert refusal(controller, new(p(1, annotations=ADMITTED, **OTHER))) == ""
        assert NO_QUEUE in refusal(controller, new(p(1, annotations=HOLLOW, **OTHER)))
    finally:
        controller.close()
        plane.install_chart()
        wait_for(lambda: not refusal(ada, new(p(1, **OTHER))), "the guard to go")


def test_an_operator_of_one_namespace_hands_names_down_once_it_is_a_deputy(plane, ada):
    handing_down = [new(p(labels=BO)), new(job(p(labels=BO))), new(p(annotations=ADMITTED))]
    with tenant(plane, OPERATOR) as operator:
        assert refusal(operator, new(owned(p()))) == ""
        assert all(refusal(operator, each) for each in handing_down)
        with grant(plane.api, OPERATOR, "muster-deputy"):
            wait_for(lambda: not any(refusal(operator, it) for it in handing_down), "the role")


def test_kubernetes_own_controllers_are_deputies_and_no_spec_is_too_large_to_check(plane, ada):
    member = p(labels=BO, annotations=ADMITTED)
    made = dict.fromkeys(("job", "replicaset", "statefulset", "daemon-set", "replication"), member)
    made |= {"cronjob": job(member), "deployment": replica_set(member, 1)}
    for name, manifest in made.items():
        with closing(Person(plane, f"system:serviceaccount:kube-system:{name}-controller")) as it:
            assert refusal(it, new(owned(manifest))) == "", name
    assert refusal(ada, new(job(p(containers=[container(args=["x" * 1_450_000])])))) == ""


def test_the_policy_spells_every_name_as_muster_does(plane, api):
    names = ["josé.李@x", "-a__b- @c.", "https://id.example.com/" + "x" * 60 + "#ada", OPERATOR]
    names += [f"system:serviceaccount:{'n' * size}:{'a-' * 17}z" for size in (15, 51, 52)]
    for name in names:
        with tenant(plane, name) as user:
            told = refusal(user, new(p(labels=BO)))
            assert f'your own, "{user_label(name)}"' in told, name
            assert refusal(user, new(p(labels={USER: user_label(name)}))) == "", name


def test_no_label_or_edit_leads_into_another_teams_queue(api, ada, kubelet, start_muster):
    def are_all_refused():
        """A gated pod has the reason in its message."""
        return all("QueueForbidden" in str(waiting_reason(api.get("Pod", it))) for it in routes)

    def allocated(name):
        return amounts(api.get("Queue", name).get("status", {}).get("allocated", {})).get(GPU, 0)

    if not api.find("Namespace", "theirs"):
        api.create(namespace("theirs"))
    theirs = queue("theirs", parent="closed", guarantee={GPU: 4})
    api.create_all([node("n", 4), queue("ours"), queue("closed", namespaces=["theirs"]), theirs])
    ada.create(pod_group("g", queue="theirs"))
    owner = ada.create(labelled(replica_set(pod("owner"), 0), {QUEUE: "theirs"}))["metadata"]
    reference = {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "name": "owner",
        "uid": owner["uid"],
    }
    routes = {
        "label": pod("label", 1, queue="theirs"),
        "group": pod("group", 1, queue="ours", group="g"),
        "owner": pod("owner", 1, labels=OWN),
        "kai": pod("kai", 1, labels={"kai.scheduler/queue": "theirs"}),
        "volcano": pod("volcano", 1, annotations={"scheduling.volcano.sh/queue-name": "theirs"}),
        "gate": pod(
            "gate", 1, queue="theirs", **OTHER, schedulingGates=GATED["schedulingGates"][:1]
        ),
    }
    routes["owner"]["metadata"]["ownerReferences"] = [reference]
    # Outside Muster's namespace, the label of a holder frees a pod from nothing.
    ada.create_all([*routes.values(), pod("running", 1, queue="ours", labels={HOLDER: "true"})])
    muster = start_muster("--no-leader-election")
    muster.process.wait_for(are_all_refused, "refusals")
    muster.process.wait_for(lambda: allocated("ours"), "the honest pod to be charged")
    one = allocated("ours")

    muster.process.kill()
    ada.patch("Pod", "running", {"metadata": {"labels": {QUEUE: "theirs", "muster.sh/group": "g"}}})
    ada.create(pod("second", 1, queue="ours"))
    muster = start_muster("--no-leader-election")
    muster.process.wait_for(lambda: allocated("ours") == 2 * one, "both to count where they began")
    assert not allocated("theirs")
    assert not any(node_of(api.get("Pod", name)) for name in routes)
