//! The holder pod.

use serde_json::{Value, json};

use crate::names;
use crate::settings::Holders;

/// NVIDIA's container runtime puts `nvidia-smi` into any image.
const REPORT: &str = "nvidia-smi --query-gpu=uuid --format=csv,noheader > /dev/termination-log";
const HOLD: &str = "trap 'exit 0' TERM; sleep infinity & wait";

/// The kubelet gives an app container the device that its pod's init container had. So the init
/// container can name the card in its termination message, and the pod needs no API rights.
pub fn pod(name: &str, node: &str, settings: &Holders) -> Value {
    let container = |name: &str, script: &str| {
        json!({
            "name": name,
            "image": settings.image,
            "command": ["sh", "-c", script],
            "env": [{"name": "NVIDIA_DRIVER_CAPABILITIES", "value": "utility"}],
            "resources": {"requests": {names::GPU: "1"}, "limits": {names::GPU: "1"}},
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        })
    };
    let secrets: Vec<_> =
        settings.image_pull_secrets.iter().map(|name| json!({"name": name})).collect();
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "labels": {names::HOLDER: "true", "app.kubernetes.io/managed-by": names::SCHEDULER},
            // Autoscalers cannot see shares, and would take the node for idle.
            "annotations": {
                "karpenter.sh/do-not-disrupt": "true",
                "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
            },
        },
        "spec": {
            "nodeName": node,
            "priorityClassName": settings.priority_class_name,
            "runtimeClassName": settings.runtime_class_name,
            "imagePullSecrets": secrets,
            "tolerations": [{"operator": "Exists"}],
            "serviceAccountName": "muster-holder",
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": 2,
            "securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
            "initContainers": [container("report", REPORT)],
            "containers": [container("hold", HOLD)],
        },
    })
}
