import json
import re
import tomllib
from contextlib import closing
from functools import reduce

import pytest
import yaml
from values_schema import CHART, SCHEMA_FILE, generate

from muster import _native
from muster.config import SettingsError, parse_settings
from muster.config.systems import SCHEDULER_NAMES
from muster.sandbox import SandboxError
from muster.sandbox.api import Api, ApiError
from muster.sandbox.control_plane import NAMESPACE
from muster.sandbox.manifests import GPU, pod_group, queue
from muster.sandbox.polling import wait_for


@pytest.fixture
def render(plane):
    """The chart's objects by kind and name, given values as YAML."""

    def render(values=""):
        arguments = ("template", "muster", CHART, "--namespace", NAMESPACE, "--values", "-")
        objects = filter(None, yaml.safe_load_all(plane.helm(*arguments, stdin=values)))
        return {(each["kind"], each["metadata"]["name"]): each for each in objects}

    return render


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
    assert on.keys() - off.keys() == {("Role", "muster-queries"), ("RoleBinding", "muster-queries")}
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


def may(api, user, verb, resource, namespace="default", name=""):
    resource, _, subresource = resource.partition("/")
    resource, _, group = resource.partition(".")
    attributes = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
    review = {
        "user": user,
        "resourceAttributes": {**attributes, "namespace": namespace, "name": name},
    }
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    return json.loads(api.request("POST", path, {"spec": review}))["status"]["allowed"]


@pytest.mark.parametrize(
    ("allowed", "request_"),
    [
        (True, ("create", "pods", NAMESPACE)),
        (False, ("create", "pods")),
        (True, ("create", "pods/binding")),
        (True, ("patch", "pods")),
        (False, ("update", "pods")),
        (False, ("create", "pods/exec", NAMESPACE)),
        (False, ("patch", "nodes", "")),
        (False, ("get", "secrets", NAMESPACE)),
        (True, ("watch", "configmaps", NAMESPACE, "muster")),
        (False, ("list", "configmaps", NAMESPACE)),
        (True, ("update", "leases.coordination.k8s.io", NAMESPACE, "muster")),
        (False, ("create", "leases.coordination.k8s.io", NAMESPACE, "other")),
        (True, ("patch", "queues.muster.sh/status", "")),
        (False, ("patch", "queues.muster.sh", "")),
        (True, ("watch", "jobs.batch")),
        (True, ("patch", "jobs.batch")),
        (False, ("delete", "jobs.batch")),
        (False, ("patch", "deployments.apps")),
        (False, ("list", "queues.scheduling.run.ai", "")),
        (False, ("patch", "podgroups.scheduling.volcano.sh/status")),
        (False, ("delete", "poddisruptionbudgets.policy")),
        (True, ("patch", "persistentvolumeclaims")),
        (False, ("delete", "persistentvolumeclaims")),
        (False, ("create", "persistentvolumes", "")),
        (False, ("patch", "storageclasses.storage.k8s.io", "")),
        (True, ("watch", "noderesourcetopologies.topology.node.k8s.io", "")),
        (False, ("patch", "noderesourcetopologies.topology.node.k8s.io", "")),
        (True, ("watch", "devicetaintrules.resource.k8s.io", "")),
        (False, ("patch", "resourceslices.resource.k8s.io", "")),
        (True, ("patch", "resourceclaims.resource.k8s.io/status")),
        (True, ("update", "resourceclaims.resource.k8s.io/binding")),
        (False, ("delete", "resourceclaims.resource.k8s.io")),
        (True, ("create", "evictionrecords.muster.sh")),
        (False, ("patch", "evictionrecords.muster.sh")),
        (True, ("patch", "usagerecords.muster.sh", "", "history")),
        (False, ("create", "usagerecords.muster.sh", "", "other")),
    ],
)
def test_the_service_account_has_no_more_rights_than_it_needs(plane, allowed, request_):
    assert may(plane.api, f"system:serviceaccount:{NAMESPACE}:muster", *request_) == allowed


OWNERS = [
    {"apiVersion": "example.com/v1", "kind": "Run", "plural": "runs", "suspend": "spec.paused"},
    {"apiVersion": "example.com/v1", "kind": "Walk", "plural": "walks"},
]


def sources_for(config):
    engine = _native.Engine(NAMESPACE, "test")
    engine.configure(parse_settings(json.dumps(config)).to_json())
    return {path for _, path, _, _ in engine.sources()}


def test_the_charts_token_lists_and_watches_all_that_the_engine_reads(plane):
    def refused(config):
        """Rights are checked before it is known whether the kind is served."""
        found = set()
        for path in sources_for(config):
            # A watch that is let through is refused for this parameter, and so ends at once.
            for query in ("limit=1", "watch=true&resourceVersionMatch=Exact"):
                try:
                    muster.request("GET", f"{path}?{query}")
                except ApiError as error:
                    if error.status == 403:
                        found.add(path)
        return found

    everything = {"takeOver": list(SCHEDULER_NAMES), "owners": OWNERS}
    with closing(Api(plane.server, plane.authority, plane.token_for())) as muster:
        try:
            plane.install_chart({"config": everything})
            wait_for(lambda: not refused(everything), "the new rights")
        finally:
            plane.install_chart()
        extra = sources_for(everything) - sources_for({})
        wait_for(lambda: refused(everything) == extra, "only those rights to go")


def test_an_upgrade_overwrites_settings_that_were_edited_by_hand(plane, api):
    def settings():
        return api.get("ConfigMap", "muster", NAMESPACE)["data"]

    installed = settings()
    api.patch("ConfigMap", "muster", {"data": {"config.yaml": "takeOver: [kai]"}}, NAMESPACE)
    assert settings() != installed
    plane.install_chart()
    assert settings() == installed


def test_each_setting_brings_its_own_rights_and_scheduler_name(render):
    def rendered(config):
        objects = render(json.dumps({"config": config}))
        rights = {
            f"{verb} {resource} {group}"
            for rule in objects["ClusterRole", "muster"]["rules"]
            for group in rule["apiGroups"]
            for resource in rule["resources"]
            for verb in rule["verbs"]
        }
        hooks = [hook for kind in WEBHOOKS for hook in objects[kind, "muster"]["webhooks"]]
        matchers = [hook for hook in hooks if hook["name"].startswith(("mutate.", "validate."))]
        matchers.append(objects["ValidatingAdmissionPolicy", "muster-visible-devices"]["spec"])
        (condition,) = {each["matchConditions"][0]["expression"] for each in matchers}
        return rights, re.findall(r"'([a-z-]+)'", condition)

    usual, names = rendered({})
    assert names == ["muster"]
    groups = {
        "kai": {"scheduling.run.ai"},
        "volcano": {"scheduling.volcano.sh"},
        "koordinator": {"scheduling.sigs.k8s.io", "scheduling.koordinator.sh"},
    }
    for system, scheduler in SCHEDULER_NAMES.items():
        rights, names = rendered({"takeOver": [system]})
        assert names == ["muster", scheduler]
        assert {each.split()[2] for each in rights - usual} == groups[system]
    rights, names = rendered({"takeOver": ["kueue"]})
    assert names == ["muster"]
    assert {each for each in rights - usual if each.split()[0] not in ("list", "watch")} == {
        f"patch {kind}queues/status kueue.x-k8s.io" for kind in ("cluster", "local")
    }
    assert rendered({"owners": OWNERS})[0] - usual == {
        "patch runs example.com",
        *(f"{v} {each['plural']} example.com" for v in ("get", "list", "watch") for each in OWNERS),
    }


def test_namespace_users_write_pod_groups_and_only_read_records(plane):
    api = plane.api
    with plane.start_controller_manager(["clusterrole-aggregation"]) as controller:
        for role in ("view", "edit"):
            plane.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}")
        controller.wait_for(
            lambda: all(
                may(api, "edit", verb, "podgroups.muster.sh") for verb in ("list", "create")
            ),
            "the roles to be aggregated",
        )
    wait_for(lambda: may(api, "view", "list", "gangrecords.muster.sh"), "view to be granted")
    assert not may(api, "view", "create", "podgroups.muster.sh")
    assert not may(api, "edit", "patch", "podgroups.muster.sh/status")
    for records in ("gangrecords.muster.sh", "evictionrecords.muster.sh"):
        assert may(api, "view", "get", records)
        assert may(api, "edit", "list", records)
        assert not may(api, "view", "list", records, "elsewhere")
        assert not any(may(api, "edit", verb, records) for verb in ("create", "patch", "delete"))
    assert not may(api, "edit", "create", "queues.muster.sh", "")
