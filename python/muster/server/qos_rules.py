"""Why a pod cannot have the QoS class that it states."""

from fractions import Fraction

from muster.config import qos
from muster.config.qos import Qos
from muster.config.values import hint
from muster.objects import Object
from muster.objects.quantities import quantity
from muster.server.pods import lasting_containers, quoted


def stated_class(pod: Object, koordinator: bool) -> tuple[str, str] | None:
    """The label that counts, and its value."""
    labels = pod["metadata"].get("labels") or {}
    keys = (qos.LABEL, qos.KOORDINATOR_QOS) if koordinator else (qos.LABEL,)
    return next(((key, labels[key]) for key in keys if key in labels), None)


def contradiction(pod: Object, koordinator: bool) -> str | None:
    if not (stated := stated_class(pod, koordinator)):
        return None
    key, value = stated
    label = f"label {key} {quoted(value)}"
    if key == qos.LABEL and value not in list(Qos):
        return f"{label} is no QoS class; {hint(value, list(Qos))}"
    meant = Qos(value) if key == qos.LABEL else qos.KOORDINATOR_CLASSES.get(value)
    if meant in (Qos.LATENCY_SENSITIVE, Qos.EXCLUSIVE) and qos.asks_for_batch(pod):
        return (
            f"{label} is for a service, but the pod asks for {qos.BATCH_CPU} or {qos.BATCH_MEMORY},"
            " which can be taken back at any time; ask for cpu and memory, or remove the label"
        )
    if meant == Qos.EXCLUSIVE and (not (cpus := _cpus(pod)) or cpus.denominator != 1):
        return (
            f"{label} gives a pod cores of its own, but it requests {float(cpus):g} CPUs;"
            " request a whole number, 1 or more, in all its containers together"
        )
    return None


def _cpus(pod: Object) -> Fraction:
    def requested(owner: Object) -> Fraction:
        requests = (owner.get("resources") or {}).get("requests") or {}
        return quantity(requests.get("cpu", "0")) or Fraction(0)

    return requested(pod["spec"]) or sum(map(requested, lasting_containers(pod)), Fraction(0))
