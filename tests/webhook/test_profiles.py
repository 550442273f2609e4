"""The real API server calls a standby's webhook, and Muster has the chart's rights.

The chart is upgraded from one class to the next, so these have a control plane of their own.
"""

import re
from pathlib import Path

import pytest
import yaml
from reviews import HOST, admitted, dry_run, injecting_a_sidecar, refusal

from muster.config.qos import BATCH_CPU, BATCH_MEMORY, KOORDINATOR_PRIORITY, KOORDINATOR_QOS
from muster.config.qos import LABEL as QOS
from muster.objects.manifests import container, namespace, node, pod, priority_class, queue
from muster.objects.names import HOLDER, QUEUE
from muster.objects.pods import node_of
from muster.sandbox.api import STRATEGIC_PATCH, ApiError
from muster.sandbox.control_plane import NAMESPACE, ControlPlane
from muster.sandbox.definitions import definition, install
from muster.sandbox.polling import wait_for
from muster.sandbox.ports import free_ports
from muster.sandbox.scheduler import Muster
from muster.server.delivery import NO_CARDS
from muster.server.profiles import koordinator
from muster.server.profiles.apply import PROFILES_KEY
from muster.server.translation import NOT_HONOURED_KEY

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "colocation" / "profiles.md").read_text()
MANUAL = re.search("```yaml\n(.*?)```", PAGE, re.DOTALL)[1]
CLASS, REPORTS, JOB = yaml.safe_load_all((ROOT / "examples" / "batch-profile.yaml").read_text())
PROFILES = yaml.safe_load(MANUAL)["config"]["profiles"] | {
    "anywhere": {"namespaceSelector": {}, "podSelector": {"matchLabels": {"spare": True}}},
    "elsewhere": {"namespaces": ["foreign"], "schedulerName": "default-scheduler", "queue": "q"},
    "late": {"namespaces": ["early"], "priorityClassName": "to-come"},
    "nowhere": {},
}
BATCH = {BATCH_CPU: "1500", BATCH_MEMORY: "2Gi"}
PLAIN = {"cpu": "1500m", "memory": "2Gi"}


@pytest.fixture(scope="module")
def port():
    return free_ports(1)[0]


@pytest.fixture(scope="module")
def plane(port):
    with ControlPlane() as plane:
        plane.install_chart(values(port, profiles=PROFILES))
        plane.api.create_all([CLASS, REPORTS, *map(namespace, ("ci", "foreign", "early"))])
        yield plane


@pytest.fixture(scope="module")
def api(plane):
    """Not reset between tests, since Muster runs on."""
    return plane.api


@pytest.fixture(scope="module", autouse=True)
def standby(plane, api, port):
    with (
        Muster(plane, forked=True).wait_until_ready(),
        Muster(plane, "--webhook-listen", f"{HOST}:{port}", forked=True) as standby,
    ):
        standby.process.wait_for(lambda: standby.get("/readyz")[1] == "standing by\n", "a standby")
        wait_for(lambda: profiles_of(api, plain()) and refusal(api, plain(qos="?")), "the webhooks")
        yield standby
        print(standby.process.log()[-6000:])


def values(port, pool="", **config):
    return {"webhook": {"url": f"https://{HOST}:{port}"}, "config": config, "pool": pool}


def plain(where="ci", labels=None, qos=None, name="p", **fields):
    """As a user who has never heard of Muster writes it."""
    labels = (labels or {}) | ({} if qos is None else {QOS: qos})
    fields = {"schedulerName": "default-scheduler", **PLAIN, **fields}
    return pod(name, namespace=where, labels=labels, **fields)


def asking(name="main", requests=None, limits=None, **fields):
    return container(name) | {"resources": {"requests": requests, "limits": limits}, **fields}


def resources(spec):
    containers = [*spec["containers"], *spec.get("initContainers", ())]
    return {each["name"]: each["resources"] for each in containers}


def requests_of(found):
    return found["spec"]["containers"][0]["resources"]["requests"]


def annotation(found, key):
    return found["metadata"].get("annotations", {}).get(key, "")


def profiles_of(api, manifest):
    return annotation(dry_run(api, manifest), PROFILES_KEY)


def events(api, reason):
    return [each for each in api.list("Event") if each["reason"] == reason]


class TestOwnProfiles:
    def test_the_examples_pod_becomes_a_batch_pod_of_musters(self, api):
        metadata = {"generateName": "monthly-", "namespace": "reports"}
        found = dry_run(api, JOB["spec"]["template"] | {"metadata": metadata})
        assert found["metadata"]["labels"] == {QOS: "BestEffort", QUEUE: "spare"}
        assert found["metadata"]["annotations"] == {PROFILES_KEY: "nightly"}
        spec = found["spec"]
        assert resources(spec) == {"add-up": {"requests": BATCH, "limits": {BATCH_MEMORY: "3Gi"}}}
        fields = ("schedulerName", "priorityClassName", "priority", "preemptionPolicy")
        assert [spec[each] for each in fields] == ["muster", "scavenger", -10, "Never"]

    def test_musters_other_webhooks_and_its_scheduler_then_take_the_pod(self, api):
        found = dry_run(api, plain(queue="own"))
        assert found["metadata"]["labels"] == {QOS: "BestEffort", QUEUE: "own"}
        assert found["spec"]["containers"][0]["env"] == [NO_CARDS]
        assert "schedulingGates" not in found["spec"]
        assert 'gpu-fraction "half" must be' in refusal(api, plain(fraction="half"))

        foreign = admitted(api, plain("foreign", schedulerName="muster"))
        assert foreign["schedulingGates"] == [{"name": "muster.sh/admission"}]
        assert resources(foreign)["main"]["requests"] == BATCH

        api.create_all([node("n", cpu=1, resources=BATCH), queue("spare")])
        api.create(plain(name="bound"))
        assert wait_for(lambda: node_of(api.get("Pod", "bound", "ci")), "the bind") == "n"

    def test_other_pods_are_not_even_sent(self, api, standby):
        spare = {"spare": "true"}
        of_a_daemon_set = plain()
        owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "1"}
        of_a_daemon_set["metadata"]["ownerReferences"] = [owner]
        others = [
            plain("default"),
            plain(labels={"example.com/urgent": "yes"}),
            plain("kube-system", spare),
            plain(NAMESPACE, spare),
            plain(labels={HOLDER: "card"}),
            plain(labels={"app.kubernetes.io/name": "muster"}),
            plain(nodeName="n", annotations={"kubernetes.io/config.mirror": "1"}),
            of_a_daemon_set,
            plain(schedulerName="muster-a"),
            plain(labels={"muster.sh/pool": "a"}),
        ]
        calls = standby.metric("muster_admissions_total", webhook="profile")
        for manifest in others:
            assert requests_of(dry_run(api, manifest)) == PLAIN
        assert standby.metric("muster_admissions_total", webhook="profile") == calls

        assert profiles_of(api, plain("default", spare)) == "anywhere"
        assert profiles_of(api, plain(labels=spare)) == "anywhere, nightly"
        assert profiles_of(api, plain(qos="LatencySensitive")) == ""
        api.create(namespace("just-made", REPORTS["metadata"]["labels"]))
        assert profiles_of(api, plain("just-made")) == "nightly"

    def test_defaults_sidecars_and_overhead_survive_the_second_pass(self, api):
        defaults = {"default": {"cpu": "4", "memory": "4Gi"}, "defaultRequest": {"cpu": "100m"}}
        api.create(namespace("ranged", REPORTS["metadata"]["labels"]))
        limit_range = {
            "kind": "LimitRange",
            "metadata": {"name": "defaults", "namespace": "ranged"},
            "spec": {"limits": [{"type": "Container", **defaults}]},
        }
        runtime = {"kind": "RuntimeClass", "metadata": {"name": "vm"}, "handler": "vm"}
        api.create_all([limit_range, runtime | {"overhead": {"podFixed": {"cpu": "250m"}}}])
        early = [
            asking("fetch", limits={"cpu": "0.25", "memory": "1G"}),
            asking("logs", restartPolicy="Always"),
        ]
        manifest = plain("ranged", initContainers=early, runtimeClassName="vm")
        limits = {BATCH_CPU: "4k", BATCH_MEMORY: "4Gi"}
        defaulted = {"requests": limits | {BATCH_CPU: "100"}, "limits": limits}
        fetch = {BATCH_CPU: "250", BATCH_MEMORY: "1G"}
        with injecting_a_sidecar(api):
            wait_for(lambda: resources(admitted(api, manifest))["logs"], "the LimitRange")
            spec = admitted(api, manifest)
        assert resources(spec) == {
            "main": {"requests": BATCH, "limits": limits},
            "fetch": {"requests": fetch, "limits": fetch},
            "logs": defaulted,
            "injected": defaulted,
        }
        assert spec["overhead"] == {"cpu": "250m"}

    def test_what_a_pod_asks_as_a_whole_goes_to_its_containers(self, api):
        containers = [asking("small", {"cpu": "500m"}, {"cpu": "1"}), asking("large")]
        manifest = plain(containers=containers, initContainers=[asking("fetch")])
        manifest["spec"]["resources"] = {"requests": {"cpu": "3"}, "limits": {"cpu": "4"}}
        found = dry_run(api, manifest)
        assert "resources" not in found["spec"]
        assert {
            name: (each["requests"][BATCH_CPU], each["limits"][BATCH_CPU])
            for name, each in resources(found["spec"]).items()
        } == {"small": ("1k", "1k"), "large": ("2k", "4k"), "fetch": ("0", "4k")}
        assert "limits.cpu is not honoured for the pod" in annotation(found, NOT_HONOURED_KEY)

    def test_a_pod_with_huge_pages_is_admitted_and_told_why_it_keeps_its_resources(self, api):
        found = dry_run(api, plain(resources={"hugepages-2Mi": "2Mi"}))
        assert requests_of(found) == PLAIN | {"hugepages-2Mi": "2Mi"}
        assert "huge pages" in annotation(found, NOT_HONOURED_KEY)

    def test_the_downward_api_gives_the_numbers_that_it_would_have(self, api):
        def reference(resource, **fields):
            return {"resourceFieldRef": {"resource": resource, **fields}}

        env = {
            "CORES": reference("requests.cpu"),
            "MILLICORES": reference("requests.cpu", divisor="1m"),
            "OTHERS": reference("limits.memory", divisor="1Mi", containerName="other"),
            "UNLIMITED": reference("limits.cpu"),
        }
        entries = [{"name": name, "valueFrom": source} for name, source in env.items()]
        containers = [asking("main", PLAIN, env=entries), asking("other", None, {"memory": "1G"})]
        item = {"path": "memory", **reference("requests.memory", containerName="main")}
        files = {"downwardAPI": {"items": [item]}}
        volumes = [{"name": "a", **files}, {"name": "b", "projected": {"sources": [files]}}]
        found = dry_run(api, plain(containers=containers, volumes=volumes))
        given = {each["name"]: each.get("value") for each in found["spec"]["containers"][0]["env"]}
        assert [given[name] for name in env] == ["2", "1500", "954", None]
        direct, projected = found["spec"]["volumes"]
        for source in (direct, projected["projected"]["sources"][0]):
            path = source["downwardAPI"]["items"][0]["fieldRef"]["fieldPath"]
            assert annotation(found, path.split("'")[1]) == str(2 << 30)

    def test_a_bad_profile_says_why_and_works_once_it_is_mended(self, plane, api, standby):
        found = dry_run(api, plain("early"))
        cause = 'profile late is not applied: there is no PriorityClass "to-come"'
        assert annotation(found, NOT_HONOURED_KEY).startswith(cause)
        assert (requests_of(found), found["spec"]["schedulerName"]) == (PLAIN, "default-scheduler")
        wait_for(lambda: len(events(api, "InvalidProfile")) == 2, "the Events")
        shown = plane.kubectl("events", "--namespace", NAMESPACE, "--for", "configmap/muster")
        assert cause in shown
        assert "profile nowhere is not applied: it selects nothing" in shown
        assert standby.metric("muster_profile_valid", profile="late") == 0

        api.create(priority_class("to-come", 7))
        wait_for(lambda: standby.metric("muster_profile_valid", profile="late"), "the class")
        assert admitted(api, plain("early"))["priority"] == 7

    @pytest.mark.parametrize("scheduler", ["muster", "default-scheduler"])
    def test_a_class_that_cannot_be_is_refused(self, api, scheduler):
        def said(qos, **fields):
            return refusal(api, plain("default", qos=qos, schedulerName=scheduler, **fields))

        assert '"besteffort" is no QoS class; did you mean "BestEffort"?' in said("besteffort")
        assert "is for a service" in said("LatencySensitive", resources={BATCH_CPU: 1})
        assert "it requests 1.5 CPUs" in said("Exclusive")
        assert "it requests 0 CPUs" in said("Exclusive", cpu=None)
        sidecar = asking("logs", {"cpu": "500m"}, restartPolicy="Always")
        assert said("Exclusive", initContainers=[sidecar]) == ""
        assert said("BestEffort") == said("LatencySensitive") == ""

        api.create(plain("default", name=scheduler, schedulerName=scheduler))
        with pytest.raises(ApiError, match="is no QoS class"):
            api.patch("Pod", scheduler, {"metadata": {"labels": {QOS: "Gold"}}})


def foreign_profile(name, selected, labels=None, annotations=None, **spec):
    """It selects the pods with the label `case: selected`."""
    return {
        "apiVersion": koordinator.API_VERSION,
        "kind": koordinator.KIND,
        "metadata": {"name": name, "labels": labels, "annotations": annotations},
        "spec": {"selector": {"matchLabels": {"case": selected}}, **spec},
    }


def case(name, where="default", labels=None, **fields):
    return plain(where, {"case": name, **(labels or {})}, **fields)


@pytest.fixture(scope="class")
def taken_over(plane, api, port):
    """Koordinator's CRD comes first, so that no test waits for Muster to find it."""
    install(api, definition(koordinator.API_VERSION, koordinator.KIND, scope="Cluster"))
    bands = {"koord-batch": 5500, "koord-mid": 7500, "koord-prod": 9500}
    api.create_all(priority_class(name, value) for name, value in bands.items())
    api.create(foreign_profile("first", "first", schedulerName="koord-scheduler"))
    plane.install_chart(values(port, profiles=PROFILES, takeOver=["koordinator"]))
    wait_for(lambda: "env" in admitted(api, case("first"))["containers"][0], "the take-over")


@pytest.fixture
def put(api, standby):
    def put(*profiles):
        api.create_all(profiles)
        for name in (f"koordinator/{each['metadata']['name']}" for each in profiles):
            wait_for(
                lambda name=name: standby.metric("muster_profile_valid", profile=name) is not None,
                name,
            )

    return put


@pytest.mark.usefixtures("taken_over")
class TestKoordinatorsProfiles:
    def test_every_field_is_applied_once_and_in_the_order_of_names(self, api, put):
        first = foreign_profile(
            "a",
            "spark",
            namespaceSelector={"matchLabels": {"kubernetes.io/metadata.name": "default"}},
            qosClass="BE",
            priorityClassName="koord-batch",
            koordinatorPriority=1000,
            schedulerName="koord-scheduler",
            labelKeysMapping={"team": "group"},
            labelSuffixes={"team": "-spare", "absent": "-spare"},
            annotationKeysMapping={"from": "to"},
            patch={"spec": {"terminationGracePeriodSeconds": 5}},
        )
        first["spec"] |= {"labels": {"by": "a"}, "annotations": {"from": "a"}}
        second = foreign_profile("b", "spark", qosClass="", priorityClassName="")
        second["spec"]["labels"] = {"by": "b", "case": "first"}
        put(second, first)

        with injecting_a_sidecar(api):
            found = dry_run(api, case("spark", labels={"team": "red"}))
        assert found["metadata"]["labels"] == {
            **{"case": "first", "by": "b", "team": "red-spare", "group": "red"},
            **{KOORDINATOR_QOS: "BE", KOORDINATOR_PRIORITY: "1000"},
        }
        listed = {PROFILES_KEY: "koordinator/a, koordinator/b"}
        assert found["metadata"]["annotations"] == {"from": "a", "to": "a", **listed}
        spec = found["spec"]
        assert {name: each.get("requests") for name, each in resources(spec).items()} == {
            "injected": None,
            "main": BATCH,
        }
        fields = ("schedulerName", "priority", "terminationGracePeriodSeconds")
        assert [spec[each] for each in fields] == ["koord-scheduler", 5500, 5]
        assert profiles_of(api, case("spark", "reports")) == "koordinator/b, nightly"

        too_long = dry_run(api, case("spark", labels={"team": "x" * 60}))
        assert "would make label team" in annotation(too_long, NOT_HONOURED_KEY)
        assert annotation(too_long, PROFILES_KEY) == "koordinator/b"
        api.delete(koordinator.KIND, "b")
        wait_for(lambda: profiles_of(api, case("spark")) == "koordinator/a", "b to go")

    def test_the_band_and_the_skip_annotation_decide_on_resources(self, api, put):
        skip = {"config.koordinator.sh/skip-update-resources": ""}
        put(
            foreign_profile("bands", "bands"),
            foreign_profile("skip", "skip", annotations=skip, qosClass="BE"),
        )

        def given(qos=None, **fields):
            return dry_run(api, case("bands", labels=qos and {KOORDINATOR_QOS: qos}, **fields))

        assert (
            requests_of(given("BE")) == requests_of(given(priorityClassName="koord-batch")) == BATCH
        )
        mid = given("BE", priorityClassName="koord-mid")
        assert "no mid resources" in annotation(mid, NOT_HONOURED_KEY)
        service, skipped = given(priorityClassName="koord-prod"), dry_run(api, case("skip"))
        assert [requests_of(each) for each in (mid, service, skipped, given())] == [PLAIN] * 4
        pinned = plain("default", {KOORDINATOR_QOS: "LSR"}, schedulerName="koord-scheduler")
        assert 'qosClass "LSR" gives a pod cores' in refusal(api, pinned)

    def test_a_patch_is_merged_as_the_api_server_would(self, api, put):
        def env(**entries):
            return [{"name": name, "value": value} for name, value in entries.items()]

        main = container(env=env(A="1", B="2", C="3"), args=["a"], ports=[{"containerPort": 80}])
        manifest = case(
            "patch",
            containers=[main, container("old")],
            nodeSelector={"a": "1", "b": "2"},
            securityContext={"runAsUser": 1},
            tolerations=[{"key": "a", "operator": "Exists"}],
        )
        changes = {"name": "main", "env": env(NEW="0", B="two"), "args": ["b"]}
        changes["ports"] = [{"$patch": "replace"}, {"containerPort": 81}]
        patch = {
            "spec": {
                "containers": [changes, {"name": "old", "$patch": "delete"}],
                "initContainers": [{"name": "new", "image": "new"}],
                "nodeSelector": {"a": None, "c": "3"},
                "securityContext": {"$patch": "replace", "runAsGroup": 2},
                "tolerations": [{"key": "b", "operator": "Exists"}],
                "priorityClassName": "koord-prod",
            }
        }
        put(foreign_profile("patch", "patch", patch=patch))
        template = {"spec": manifest["spec"]}
        api.create({"kind": "PodTemplate", "metadata": {"name": "t"}, "template": template})
        theirs = api.patch("PodTemplate", "t", {"template": patch}, content_type=STRATEGIC_PATCH)
        assert admitted(api, manifest) == admitted(
            api, plain("default") | theirs["template"] | {"metadata": {"name": "p"}}
        )

    def test_a_bad_profile_harms_only_itself_and_says_why(self, plane, api, put):
        flaws = {
            "spec.probability: must be a whole percentage": {"probability": "half"},
            'spec.qosClass: "be" is not allowed; did you mean "BE"?': {"qosClass": "be"},
            "In needs values": {"selector": {"matchExpressions": [{"key": "a", "operator": "In"}]}},
            "needs its name": {"patch": {"spec": {"containers": [{"image": "a"}]}}},
            "$retainKeys is not honoured": {"patch": {"spec": {"$retainKeys": ["containers"]}}},
            "cannot unmarshal string": {"patch": {"spec": {"hostNetwork": "yes"}}},
            'no PriorityClass "gone"': {"priorityClassName": "gone"},
            "another pool's": {"schedulerName": "muster-a"},
        }
        managed = {"config.koordinator.sh/controller-managed": "true"}
        put(
            *(foreign_profile(f"bad-{n}", "bad", **spec) for n, spec in enumerate(flaws.values())),
            foreign_profile("good", "bad", managed, qosClass="BE", colour="red"),
        )
        found = dry_run(api, case("bad"))
        assert (annotation(found, PROFILES_KEY), requests_of(found)) == ("koordinator/good", BATCH)

        def said(reason, name):
            found = (each for each in events(api, reason) if each["involvedObject"]["name"] == name)
            return " ".join(each["message"] for each in found)

        for number, cause in enumerate(flaws):
            assert cause in wait_for(lambda n=number: said("InvalidProfile", f"bad-{n}"), cause)
        for cause in ("spec.colour is not known", "controller-managed is not honoured"):
            wait_for(lambda cause=cause: cause in said("FieldIgnored", "good"), cause)
        assert "gone" in plane.kubectl("events", "--for", "clustercolocationprofile/bad-6")

    def test_a_pools_profile_takes_a_pod_that_the_ordinary_muster_has_gated(self, plane, api):
        (port,) = free_ports(1)
        labels = {"muster.sh/pool": "a"}
        api.create(foreign_profile("of-a", "of-a", labels, schedulerName="koord-scheduler"))
        own = {"own": {"namespaces": ["default"], "podSelector": {"matchLabels": {"case": "own"}}}}
        plane.install_chart(values(port, "a", profiles=own, takeOver=["koordinator"]), "muster-a")
        arguments = ("--pool=a", "--namespace=muster-a", f"--webhook-listen={HOST}:{port}")
        kubeconfig = plane.kubeconfig_for(namespace="muster-a")
        with Muster(plane, *arguments, kubeconfig=kubeconfig, forked=True) as muster:
            muster.process.wait_for(lambda: profiles_of(api, case("own")), "the pool's webhook")
            mine, theirs = (dry_run(api, case(each, queue="q")) for each in ("own", "of-a"))
            assert profiles_of(api, case("own", schedulerName="muster")) == ""
        assert mine["spec"]["schedulerName"] == "muster-a"
        assert theirs["metadata"]["labels"] == {"case": "of-a", QUEUE: "q", **labels}
        for found in (mine, theirs):
            assert "schedulingGates" not in found["spec"]
            assert found["spec"]["containers"][0]["env"] == [NO_CARDS]
