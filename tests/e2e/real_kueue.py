"""Kueue's own controller, run against a control plane from a binary that is given."""

import base64
from contextlib import suppress

import kueue
import yaml

from bench.admission.real_kueue import set_up
from muster.objects.manifests import pod
from muster.sandbox import definitions
from muster.sandbox.api import ApiError
from muster.sandbox.polling import wait_for


def start(plane, binary, crds):
    """For Jobs and plain pods. Returns the process, once its webhook gates those."""
    kinds = [yaml.safe_load(file.read_text()) for file in sorted(crds.glob("*.yaml"))]
    assert kinds, f"{crds} has none of Kueue's CustomResourceDefinitions"
    definitions.install(plane.api, *kinds)
    made = set_up(plane, kinds, integrations={"frameworks": ["batch/job", "pod"]})
    plane.api.create(_webhooks(made.webhook_url, made.certificate))
    command = [binary, f"--config={made.configuration}", f"--kubeconfig={plane.kubeconfig}"]
    process = plane.processes.start("kueue", command)
    process.wait_for(lambda: _gates_pods(plane.api), "Kueue's webhook to answer", 120)
    return process


def stop(plane, process):
    plane.api.delete("MutatingWebhookConfiguration", "kueue")
    process.kill()

    def takes_pods():
        with suppress(ApiError):
            return plane.api.request("POST", plane.api.path("Pod") + "?dryRun=All", pod("probe"))

    wait_for(takes_pods, "Kueue's webhook to be called no longer")


def _webhooks(url, authority):
    def webhook(group, plural, path):
        rule = {"apiGroups": [group], "apiVersions": ["v1"], "resources": [plural]}
        return {
            "name": f"{plural}.kueue.example.com",
            "clientConfig": {"url": url + path, "caBundle": base64.b64encode(authority).decode()},
            "rules": [rule | {"operations": ["CREATE"]}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }

    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "kueue"},
        "webhooks": [
            webhook("batch", "jobs", "/mutate-batch-v1-job"),
            webhook("", "pods", "/mutate--v1-pod"),
        ],
    }


def _gates_pods(api):
    probe = pod("probe", labels=kueue.queued("any"))
    try:
        return b"schedulingGates" in api.request("POST", api.path("Pod") + "?dryRun=All", probe)
    except ApiError:
        return False
