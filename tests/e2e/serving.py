"""Builders of what keeps a service running, beside those of `muster.objects.manifests`."""

from muster.objects.manifests import job


def replica_set(member, count):
    """A ReplicaSet of pods like `member`. It has that pod's name, and so has their label `app`."""
    selected, made = {"app": member["metadata"]["name"]}, job(member)
    template = {
        "metadata": made["spec"]["template"]["metadata"]
        | {"labels": member["metadata"]["labels"] | selected},
        "spec": member["spec"] | {"restartPolicy": "Always"},
    }
    spec = {"replicas": count, "selector": {"matchLabels": selected}, "template": template}
    return made | {"apiVersion": "apps/v1", "kind": "ReplicaSet", "spec": spec}


def disruption_budget(name, labels, **spec):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"selector": {"matchLabels": dict(labels)}, **spec},
    }
