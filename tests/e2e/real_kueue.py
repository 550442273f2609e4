"""Kueue's own controller, run against a control plane from a binary that is given."""

import base64
from contextlib import suppress
from datetime import UTC, datetime

import definitions
import kueue
import yaml

from muster.controllers.key_pair import CERTIFICATE_FILE, KEY_FILE, KeyPair
from muster.sandbox.api import ApiError
from muster.sandbox.manifests import namespace, pod
from muster.sandbox.polling import wait_for
from muster.sandbox.processes import free_ports

NAMESPACE = "kueue-system"
SECRET = "kueue-webhook-server-cert"


def start(plane, binary, crds):
    """For Jobs and plain pods. Returns the process, once its webhook gates those."""
    webhook_port, health_port = free_ports(2)
    url = f"https://127.0.0.1:{webhook_port}"
    folder = plane.folder / "kueue"
    folder.mkdir()
    # Kueue renews a certificate in its Secret, and serves the one that it finds in this folder.
    pair = KeyPair.make(["127.0.0.1"], datetime.now(UTC))
    (folder / CERTIFICATE_FILE).write_bytes(pair.certificate)
    (folder / KEY_FILE).write_bytes(pair.key)
    secret = {"name": SECRET, "namespace": NAMESPACE}
    plane.api.create(namespace(NAMESPACE))
    plane.api.create({"apiVersion": "v1", "kind": "Secret", "metadata": secret})

    kinds = [yaml.safe_load(file.read_text()) for file in sorted(crds.glob("*.yaml"))]
    assert kinds, f"{crds} has none of Kueue's CustomResourceDefinitions"
    for each in kinds:
        # It does not start until it has written its authority into these.
        each["spec"] |= kueue.conversion(f"{url}/convert")["spec"]
    definitions.install(plane.api, *kinds)
    plane.api.create(_webhooks(url, pair.certificate))

    configuration = {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "namespace": NAMESPACE,
        "health": {"healthProbeBindAddress": f"127.0.0.1:{health_port}"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": webhook_port, "certDir": str(folder)},
        "internalCertManagement": {"enable": True, "webhookSecretName": SECRET},
        "leaderElection": {"leaderElect": False},
        "featureGates": {"VisibilityOnDemand": False},
        "integrations": {"frameworks": ["batch/job", "pod"]},
    }
    file = folder / "configuration.yaml"
    file.write_text(yaml.safe_dump(configuration))
    command = [binary, f"--config={file}", f"--kubeconfig={plane.kubeconfig}"]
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
