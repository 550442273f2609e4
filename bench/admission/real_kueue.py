"""Sets a control plane up for Kueue's own controller, whose binary and CRDs the user supplies."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import yaml

from muster.controllers.key_pair import CERTIFICATE_FILE, KEY_FILE, KeyPair
from muster.objects import Object, Objects
from muster.objects.manifests import namespace
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.definitions import CRD
from muster.sandbox.ports import free_ports

_NAMESPACE = "kueue-system"
_SECRET = "kueue-webhook-server-cert"


@dataclass(frozen=True)
class SetUp:
    configuration: Path
    """For `--config`."""
    webhook_url: str
    certificate: bytes
    """The one that its webhooks are served with."""


def set_up(plane: ControlPlane, installed: Objects, **settings: Object) -> SetUp:
    """`installed` are its CRDs, and `settings` are sections of its Configuration."""
    webhook_port, health_port = free_ports(2)
    url = f"https://127.0.0.1:{webhook_port}"
    folder = plane.folder / "kueue"
    folder.mkdir()
    # Kueue renews a certificate in its Secret, and serves the one that it finds in this folder.
    pair = KeyPair.make(["127.0.0.1"], datetime.now(UTC))
    (folder / CERTIFICATE_FILE).write_bytes(pair.certificate)
    (folder / KEY_FILE).write_bytes(pair.key)
    secret = {"name": _SECRET, "namespace": _NAMESPACE}
    plane.api.create(namespace(_NAMESPACE))
    plane.api.create({"apiVersion": "v1", "kind": "Secret", "metadata": secret})

    # It does not start until it has written its authority into these.
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": {"url": f"{url}/convert"}}
    conversion = {"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}
    for each in installed:
        plane.api.patch(CRD, each["metadata"]["name"], conversion)

    configuration = {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "namespace": _NAMESPACE,
        "health": {"healthProbeBindAddress": f"127.0.0.1:{health_port}"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": webhook_port, "certDir": str(folder)},
        "internalCertManagement": {"enable": True, "webhookSecretName": _SECRET},
        "leaderElection": {"leaderElect": False},
        "featureGates": {"VisibilityOnDemand": False},
    }
    file = folder / "configuration.yaml"
    file.write_text(yaml.safe_dump(configuration | settings))
    return SetUp(file, url, pair.certificate)
