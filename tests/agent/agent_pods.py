"""Pods for the agent's tests."""

import uuid

from muster.objects.manifests import container, pod

MIB, GIB = 1 << 20, 1 << 30
QOS = "muster.sh/qos"


def batch_container(name="main", cpu=1000, memory="1Gi", limited=True):
    amounts = {"kubernetes.io/batch-cpu": str(cpu), "kubernetes.io/batch-memory": memory}
    made = container(name, resources=amounts)
    made["resources"]["limits"] = amounts if limited else {}
    return made


def ordinary_container(name="main", cpu="1", memory="1Gi", limited=False):
    made = container(name, cpu=cpu, memory=memory)
    made["resources"]["limits"] = dict(made["resources"]["requests"]) if limited else {}
    return made


def batch(name, cpu=1000, memory="1Gi", limited=True, beside=(), **spec):
    return pod(name, containers=[batch_container("main", cpu, memory, limited), *beside], **spec)


def service(name, qos=None, cpu="1", memory="1Gi", limited=False, labels=None, **spec):
    main = ordinary_container("main", cpu, memory, limited)
    return pod(name, containers=[main], labels=labels or {QOS: qos}, **spec)


def with_uid(manifest):
    manifest["metadata"]["uid"] = str(uuid.uuid5(uuid.NAMESPACE_DNS, manifest["metadata"]["name"]))
    return manifest
