import json

import yaml

from muster.config import parse_settings
from muster.controllers.dispatch.jobs import dispatched_kinds
from muster.sandbox.control_plane import CHART

OWNER = {"apiVersion": "a.io/v1", "kind": "Run", "suspend": "spec.paused"}
CONFIG = {
    "dispatch": {"workers": {"east": {"secret": "east-key"}, "west": {"secret": "7"}}},
    "owners": [
        OWNER | {"plural": "runs", "managedBy": "spec.by=muster.sh/dispatch"},
        OWNER | {"plural": "walks", "kind": "Walk"},
    ],
}


def rules(plane, config):
    template = ("template", "muster", CHART)
    text = plane.helm(*template, "--values", "-", stdin=json.dumps({"config": config}))
    found = filter(None, yaml.safe_load_all(text))
    return {(each["kind"], each["metadata"]["name"]): each.get("rules") for each in found}


def resources(rules):
    return {f"{name}.{rule['apiGroups'][0]}" for rule in rules for name in rule["resources"]}


def test_a_cluster_without_workers_grants_nobody_anything(plane):
    roles = rules(plane, {})
    assert ("ClusterRole", "muster-remote-manager") in roles
    assert ("ClusterRoleBinding", "muster-remote-manager") not in roles


def test_a_manager_may_read_only_its_secrets_and_write_only_dispatched_kinds(plane):
    def added(kind):
        return [rule for rule in roles[kind, "muster"] if rule not in before[kind, "muster"]]

    roles, before = rules(plane, CONFIG), rules(plane, {"owners": CONFIG["owners"]})
    (secrets,) = added("Role")
    assert (secrets["resourceNames"], secrets["verbs"]) == (["east-key", "7"], ["list", "watch"])
    kinds = {kind.resource for kind in dispatched_kinds(parse_settings(json.dumps(CONFIG)))}
    statuses = {kind.replace(".", "/status.", 1) for kind in kinds}
    assert resources(added("ClusterRole")) | {"jobs/status.batch"} == statuses
    on_workers = resources(roles["ClusterRole", "muster-remote-manager"])
    assert on_workers == kinds | {"admissionchecks.muster.sh", "namespaces."}
