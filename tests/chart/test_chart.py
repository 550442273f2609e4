import json
import re
import tomllib
from functools import reduce

import pytest
import yaml
from values_schema import CHART, SCHEMA_FILE, generate

from muster.config import SettingsError, parse_settings
from muster.config.systems import SCHEDULER_NAMES
from muster.objects.manifests import pod_group, queue
from muster.objects.names import GPU
from muster.sandbox import SandboxError
from muster.sandbox.api import ApiError
from muster.sandbox.control_plane import NAMESPACE


def test_the_values_schema_is_current():
    assert SCHEMA_FILE.read_text() == generate(), "run: python tests/chart/values_schema.py"


def test_the_chart_has_the_version_of_the_program():
    cargo = tomllib.loads((CHART.parents[1] / "Cargo.toml").read_text())
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == cargo["workspace"]["package"]["version"]


def test_a_pools_release_shares_no_cluster_scoped_object_with_another(render):
    def cluster_scoped(pool, **values):
        config = {"dispatch": {"workers": {"w": {"secret": "s"}}}}
        objects = render(json.dumps({"pool": pool, "config": config, **values}))
        for (kind, name), each in objects.items():
            reference = each.get("roleRef", {}).get("name") or each.get("spec", {}).get(
                "policyName"
            )
            assert reference in (None, name), kind
        return {key for key, each in objects.items() if "namespace" not in each["metadata"]}

    ordinary, view, dispatch = map(cluster_scoped, ("", "view", "dispatch"))
    assert len(ordinary | view | dispatch) == len(ordinary) + len(view) + len(dispatch)
    once = cluster_scoped("view", installCRDs=True) - view
    assert once == ordinary - cluster_scoped("", installCRDs=False)
    assert {name for kind, name in once if kind != "CustomResourceDefinition"} == {
        "muster-view",
        "muster-edit",
        "muster-deputy",
    }


def test_a_pool_reaches_its_replicas_and_needs_a_plain_name(render):
    pods = render("pool: a")["Deployment", "muster"]["spec"]["template"]["spec"]
    assert "--pool=a" in pods["containers"][0]["args"]
    with pytest.raises(SandboxError, match="/pool"):
        render("pool: Team.A")


def test_settings_reach_the_configmap_with_their_meaning(render):
    config = """{
      placement: {strategy: spread}, log: null, api: {concurrency: "8"}, takeOver: [kai],
      gangs: {brokenTimeout: 0, holdAfter: 1h30m}, topology: {levels: [example.com/rack]},
      evictions: {consolidate: false, exitTimeout: 90s}, fairShare: {strength: 0.25},
      flavors: {h100: {nodeSelector: {example.com/count: 8, example.com/present: true}}},
      shares: {enforcement: none, cdiKind: a.io/gpu, hami: {library: /opt/.lib/libvgpu.so}},
      owners: [{apiVersion: a.io/v1, kind: Run, plural: runs, suspend: spec.paused, gang: null,
                roles: [{name: 7, replicas: [spec.size], defaultReplicas: 2}]}],
      devices: {resources: {tpu.example.com: example.com/tpu}},
      holders: {image: "example.com/holder:1", imagePullSecrets: [key], runtimeClassName: nvidia}
    }"""
    text = render(f"config: {config}")["ConfigMap", "muster"]["data"]["config.yaml"]
    assert parse_settings(text) == parse_settings(config)


BAD_SETTINGS = {
    "placment": {},
    "placement.strategy": "tight",
    "gangs.brokenTimeout": 60,
    "holders.startTimeout": "0s",
    "evictions.exitTimeout": 0,
    "evictions.moveTimeout": "-1m",
    "evictions.consolidate": "never",
    "fairShare.strength": 101,
    "fairShare.leastTurn": "0m",
    "topology.levels": ["rack", "rack"],
    "volumes.bindTimeout": "0s",
    "takeOver": ["kai", "kai"],
    "owners": [{"apiVersion": "a.io/v1", "kind": "Run", "plural": "*"}],
    "shares.enforcement": "mig",
    "shares.cdiKind": "gpu",
    "shares.mps.pipeDirectory": "pipe",
    "devices.resources": {"gpu": "cpu"},
    "api.concurrency": 0,
    "flavors.a.nodeSelector": {"k": "two words"},
}


def nested(settings):
    tree = {}
    for key, value in settings.items():
        *sections, last = key.split(".")
        reduce(lambda above, name: above.setdefault(name, {}), sections, tree)[last] = value
    return json.dumps(tree)


def test_helm_refuses_the_settings_that_muster_would(render):
    with pytest.raises(SandboxError) as refusal:
        render(f"config: {nested(BAD_SETTINGS)}")
    for key, value in BAD_SETTINGS.items():
        assert key.replace(".", "/") in str(refusal.value)
        with pytest.raises(SettingsError, match=key):
            parse_settings(nested({key: value}))


def test_helm_refuses_a_misspelt_value(render):
    with pytest.raises(SandboxError, match="replica"):
        render("replica: 3")


WEBHOOKS = {"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"}


def arguments_of(objects):
    return objects["Deployment", "muster"]["spec"]["template"]["spec"]["containers"][0]["args"]


def rights_in(objects):
    rules = [rule for kind in ("Role", "ClusterRole") for rule in objects[kind, "muster"]["rules"]]
    return {resource for rule in rules for resource in rule["resources"]}


def test_without_the_webhook_its_rights_go_and_the_policies_stay(render):
    on, off = render(), render("webhook: {enabled: false}")
    assert {kind for kind, _ in on.keys() ^ off.keys()} == WEBHOOKS
    assert rights_in(on) - rights_in(off) == {"secrets", *(f"{k.lower()}s" for k in WEBHOOKS)}
    assert set(arguments_of(on)) - set(arguments_of(off)) == {"--webhook-listen=:9443"}
    (container,) = off["Deployment", "muster"]["spec"]["template"]["spec"]["containers"]
    assert container["volumeMounts"] == [{"name": "tmp", "mountPath": "/tmp"}]
    assert "helm.sh/hook" not in json.dumps(list(on.values()))

    policies = {kind for kind, _ in off.keys() - render("admissionPolicy: {enabled: false}").keys()}
    assert policies == {"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"}


def test_questions_lead_to_the_port_that_is_served_and_their_rights_go_with_them(render):
    on, off = render("queries: {port: 10443}"), render("queries: {enabled: false}")
    (container,) = on["Deployment", "muster"]["spec"]["template"]["spec"]["containers"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    targets = {
        port["name"]: port["targetPort"] for port in on["Service", "muster"]["spec"]["ports"]
    }
    assert f"--query-listen=:{ports[targets['queries']]}" in arguments_of(on)
    assert ports["queries"] == 10443
    kinds = ("Role", "RoleBinding", "Lease")
    assert on.keys() - off.keys() == {(kind, "muster-queries") for kind in kinds}
    assert rights_in(on) - rights_in(off) == {"tokenreviews", "subjectaccessreviews"}
    assert "--no-queries" in arguments_of(off)
    with pytest.raises(SandboxError, match="are the same"):
        render("queries: {port: 9443}")


def test_the_webhooks_lead_through_the_service_to_the_port_that_is_served(plane, render):
    objects = render("webhook: {port: 10250}")
    pod = objects["Deployment", "muster"]["spec"]["template"]["spec"]
    pod_ports = {port["name"]: port["containerPort"] for port in pod["containers"][0]["ports"]}
    targets = {
        port["port"]: pod_ports[port["targetPort"]]
        for port in objects["Service", "muster"]["spec"]["ports"]
    }
    assert "--webhook-listen=:10250" in arguments_of(objects)
    for kind in WEBHOOKS:
        hooks = try_out(plane, objects[kind, "muster"], "webhooks")
        services = [hook["clientConfig"]["service"] for hook in hooks]
        found = {(each["namespace"], each["name"], targets[each["port"]]) for each in services}
        assert found == {(NAMESPACE, "muster", 10250)}
        assert {hook["failurePolicy"] for hook in hooks} == {"Ignore"}


def test_with_cert_manager_muster_reads_a_mounted_certificate_and_needs_no_rights(render):
    objects = render("webhook: {certManager: {enabled: true}}")
    assert rights_in(objects) == rights_in(render("webhook: {enabled: false}"))
    certificate = objects["Certificate", "muster-webhook"]["spec"]
    assert certificate["dnsNames"] == [f"muster.{NAMESPACE}.svc"]
    authority = objects["Issuer", certificate["issuerRef"]["name"]]["spec"]["ca"]["secretName"]
    assert objects["Certificate", "muster-authority"]["spec"]["secretName"] == authority
    for kind in WEBHOOKS:
        annotations = objects[kind, "muster"]["metadata"]["annotations"]
        assert annotations == {"cert-manager.io/inject-ca-from": f"{NAMESPACE}/muster-webhook"}

    pod = objects["Deployment", "muster"]["spec"]["template"]["spec"]
    (volume,) = [each for each in pod["volumes"] if "secret" in each]
    mounts = {each["name"]: each["mountPath"] for each in pod["containers"][0]["volumeMounts"]}
    assert volume["secret"]["secretName"] == certificate["secretName"]
    assert f"--webhook-cert-dir={mounts[volume['name']]}" in arguments_of(objects)

    own = render("webhook: {certManager: {enabled: true, issuerRef: {name: ours}}}")
    assert own["Certificate", "muster-webhook"]["spec"]["issuerRef"] == {"name": "ours"}
    assert "Issuer" not in {kind for kind, _ in own}


def test_the_sandbox_leaves_out_a_webhook_that_it_could_not_reach(plane):
    assert [each for kind in WEBHOOKS for each in plane.api.list(kind)] == []


def test_optional_objects_come_only_when_asked_for(plane, render):
    objects = render("{serviceMonitor: {enabled: true}, criticalPodQuota: {enabled: true}}")
    assert {kind for kind, _ in objects.keys() - render()} == {"ServiceMonitor", "ResourceQuota"}

    monitor, service = objects["ServiceMonitor", "muster"]["spec"], objects["Service", "muster"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    quota = json.dumps(objects["ResourceQuota", "muster"])
    assert "created" in plane.kubectl("create", "--dry-run=server", "-f", "-", stdin=quota)


def test_the_pods_meet_the_restricted_security_standard(api, render):
    deployment = render()["Deployment", "muster"]["spec"]
    spec = deployment["template"]["spec"]
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    api.create({"kind": "Namespace", "metadata": {"name": "restricted", "labels": labels}})
    pod = {"metadata": {"name": "muster"}, "spec": spec}
    api.request("POST", api.path("Pod", namespace="restricted") + "?dryRun=All", pod)
    assert deployment["replicas"] == 2
    assert spec["containers"][0]["securityContext"]["readOnlyRootFilesystem"]


def try_out(plane, manifest, field="spec"):
    path = plane.api.path(manifest["kind"]) + "?dryRun=All&fieldValidation=Strict"
    return json.loads(plane.api.request("POST", path, manifest))[field]


def test_a_queue_takes_every_field_with_bare_numbers(plane):
    spec = {
        "lendingLimit": {GPU: 0.5, "cpu": 0, "memory": "1Gi"},
        "minRuntime": 0,
        "defaultRuntime": "0h30m",
        "maxRuntime": "7d",
        "order": "StrictFIFO",
        "shareBetween": "Users",
        "flavors": {"h100": {key: {GPU: 0.5} for key in ("guarantee", "limit", "lendingLimit")}},
        "flavorOrder": ["a100", "h100"],
    }
    assert try_out(plane, queue("q", **spec)) == spec


def test_a_queues_status_keeps_its_flavors(api):
    status = {"flavors": {"h100": {"allocated": {GPU: "500m"}, "fairShare": {GPU: "8"}}}}
    api.create(queue("q"))
    assert api.patch("Queue", "q", {"status": status}, subresource="status")["status"] == status


@pytest.mark.parametrize(
    ("field", "values"),
    [
        ("minRuntime", ["-5m", -5, 60, "soon"]),
        ("defaultRuntime", ["-5m", "0", "0h0m", 0, 60]),
        ("maxRuntime", ["-5m", "0s", 0, "1.5h"]),
        ("lendingLimit", [{GPU: -1}, {GPU: "-1"}, {GPU: -0.5}, {GPU: "some"}]),
        ("flavors", [{"x" * 64: {}}, {f"f{n}": {} for n in range(65)}]),
        ("flavorOrder", [["a", "a"], [""], ["x" * 64], [f"f{n}" for n in range(65)]]),
        ("order", ["FIFO"]),
        ("shareBetween", ["Teams"]),
    ],
)
def test_a_bad_queue_is_refused_when_it_is_applied(plane, field, values):
    for value in values:
        with pytest.raises(ApiError, match=rf"422: .*spec\.{field}"):
            try_out(plane, queue("q", **{field: value}))


SEGMENTS = {"size": 8, "topology": {"required": "nvidia.com/gpu.clique", "preferred": "a.io/tray"}}


def segmented_leaves(count):
    leaves = [{"name": f"s{n}", "parent": "top", "segments": SEGMENTS} for n in range(count)]
    return {"subGroups": [{"name": "top"}, *leaves]}


def test_segments_go_on_a_flat_gang_or_on_any_number_of_leaves(plane):
    for spec in ({"minMember": 16, "segments": SEGMENTS}, *map(segmented_leaves, (1, 511, 1023))):
        assert try_out(plane, pod_group("g", **spec)) == spec


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ({"segments": {"size": 0}}, "segments.size"),
        ({"segments": {"topology": {"required": "a.io/rack"}}}, "segments.size"),
        ({"segments": SEGMENTS, "subGroups": [{"name": "a"}]}, "segments is for a flat gang"),
        ({"subGroups": [{"name": "a", "minSubGroups": 1, "segments": SEGMENTS}]}, "give only one"),
        (
            {"subGroups": [{"name": "a", "segments": SEGMENTS}, {"name": "b", "parent": "a"}]},
            "segments is for a leaf",
        ),
    ],
)
def test_bad_segments_are_refused_when_they_are_applied(plane, spec, said):
    with pytest.raises(ApiError, match=f"422: .*{said}"):
        try_out(plane, pod_group("g", **spec))


def test_a_taken_over_scheduler_name_reaches_the_webhooks_and_the_policy(render):
    def names(config):
        objects = render(json.dumps({"config": config}))
        hooks = [hook for kind in WEBHOOKS for hook in objects[kind, "muster"]["webhooks"]]
        matchers = [hook for hook in hooks if hook["name"].startswith(("mutate.", "validate."))]
        (condition,) = {each["matchConditions"][0]["expression"] for each in matchers}
        policy = objects["ValidatingAdmissionPolicy", "muster-new-pods"]["spec"]
        assert policy["matchConditions"][0]["expression"].startswith(condition)
        return re.findall(r"'([a-z-]+)'", condition)

    assert names({"takeOver": ["kueue"]}) == ["muster"]
    assert names({"takeOver": list(SCHEDULER_NAMES)}) == ["muster", *SCHEDULER_NAMES.values()]
