"""What the options of `muster submit` ask for, checked without a cluster."""

import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import PurePosixPath
from typing import Any

from pydantic import TypeAdapter, ValidationError

from muster.cluster.failures import BadQuestion
from muster.config import values
from muster.config.values import quote
from muster.inputs.limits import NODE_GPUS
from muster.objects.names import QUEUE
from muster.objects.quantities import quantity

VISIBLE_DEVICES = "NVIDIA_VISIBLE_DEVICES"
_LONGEST_HOSTNAME = 63


@dataclass(frozen=True)
class Order:
    name: str
    image: str
    command: Sequence[str] = ()
    gpus: Decimal = Decimal(1)
    """For each pod. Below 1, a share of a card."""
    nodes: int = 1
    retries: int = 0
    scheduler: str = "muster"
    queue: str | None = None
    time: str | None = None
    cpu: str | None = None
    memory: str | None = None
    priority_class: str | None = None
    topology: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Raises `BadQuestion`."""
        _check_name(self.name, self.nodes)
        _check("--image", values.Image, self.image)
        _check("--queue", values.ObjectName, self.queue)
        _check("--queue", values.LabelValue, self.queue)
        _check("--time", values.PositiveDuration, self.time)
        _check("--priority-class", values.ObjectName, self.priority_class)
        _check("--topology", values.LabelKey, self.topology)
        for key, value in self.labels.items():
            _check("--label", values.LabelKey, key)
            _check(f"--label {key}", values.LabelValue, value)
        if QUEUE in self.labels:
            raise BadQuestion(f"--label {QUEUE}: name the queue with --queue")
        _check_amount("--cpu", self.cpu, 0, "cores, as in 8 or 500m")
        _check_amount("--memory", self.memory, (1 << 20) - 1, "an amount with its unit, as in 64Gi")
        _check_environment(self.env)
        for word in (*self.command, *self.env.values()):
            # That is how Python hands over the bytes of an argument that it cannot decode.
            if re.search("[\ud800-\udfff]", word):
                raise BadQuestion(f"{quote(word)} is not UTF-8, and Kubernetes stores nothing else")


def read_gpus(text: str) -> Decimal:
    if re.fullmatch(r"[0-9]{1,4}(\.[0-9]{0,9})?|\.[0-9]{1,9}", text):
        gpus = Decimal(text)
        if gpus < 1 or (gpus % 1 == 0 and gpus <= NODE_GPUS.most):
            return gpus
    raise BadQuestion(
        f"--gpus {quote(text)}: write a whole number of cards for each pod, up to "
        f"{NODE_GPUS.most}, or a share of one card such as 0.25"
    )


def read_pairs(option: str, pairs: Sequence[str]) -> dict[str, str]:
    if bare := [each for each in pairs if "=" not in each]:
        raise BadQuestion(f"{option} {quote(bare[0])}: write NAME=VALUE")
    return {key: value for key, _, value in (each.partition("=") for each in pairs)}


def fresh_name(image: str, command: Sequence[str]) -> str:
    """After the script, or else the image."""
    scripts = (word for word in command if re.fullmatch(r"[^-\s=][^\s=]*\.(py|sh)", word))
    source = next(scripts, None) or image.partition("@")[0].rpartition("/")[2].partition(":")[0]
    stem = re.sub("[^a-z0-9]+", "-", PurePosixPath(source).stem.lower()).lstrip("-0123456789")
    return f"{stem[:30].rstrip('-') or 'job'}-{secrets.token_hex(4)}"


def _check(option: str, kind: Any, text: str | None) -> None:
    try:
        if text is not None:
            TypeAdapter(kind).validate_python(text)
    except ValidationError as error:
        complaint = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise BadQuestion(f"{option}: {complaint}") from None


def _check_name(name: str, nodes: int) -> None:
    """It is the Service's too, and with a rank each pod's hostname."""
    longest = _LONGEST_HOSTNAME - len(f"-{nodes - 1}")
    if len(name) > longest or not re.fullmatch("[a-z]([-a-z0-9]*[a-z0-9])?", name):
        raise BadQuestion(
            f"--name {quote(name)}: use up to {longest} lower-case letters, digits and '-', "
            "with a letter first and no '-' last"
        )


def _check_amount(option: str, text: str | None, above: int, wanted: str) -> None:
    if text is not None and (text != text.strip() or (quantity(text) or 0) <= above):
        raise BadQuestion(f"{option} {quote(text)}: write {wanted}")


def _check_environment(env: dict[str, str]) -> None:
    for name in env:
        if not re.fullmatch("[-._a-zA-Z][-._a-zA-Z0-9]*", name):
            advice = "use letters, digits, '_', '-' and '.' in its name, and no digit first"
            raise BadQuestion(f"--env {quote(name)}: {advice}")
    if VISIBLE_DEVICES in env:
        raise BadQuestion(f"--env {VISIBLE_DEVICES}: a pod is told its cards; ask with --gpus")
    port = env.get("MASTER_PORT", "1")
    if not (re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) < 1 << 16):
        raise BadQuestion(f"--env MASTER_PORT={quote(port)}: write a port from 1 to 65535")
