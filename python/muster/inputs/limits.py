"""How large and how deep an input may be. docs/limits.md has the same figures.

Each is far above what people bring, and is checked before the memory that it guards is spent.
"""

from typing import NamedTuple

from muster.inputs import InputError

_MIB = 1 << 20
_BYTES = "bytes"


class LimitError(InputError):
    """It quotes no more of the input than the place that it was given."""


class Limit(NamedTuple):
    most: int
    unit: str
    of: str
    way_out: str

    def __str__(self) -> str:
        if self.unit == _BYTES:
            return f"{self.most // _MIB:,} MiB"
        return f"{self.most:,} {self.unit}"

    def check(self, amount: float, place: object) -> None:
        if amount > self.most:
            raise self.refusal(place)

    def refusal(self, place: object) -> LimitError:
        return LimitError(f"{place}: over the limit of {self} for {self.of}; {self.way_out}")


class DocumentLimits(NamedTuple):
    """For YAML and JSON. An alias counts as what it stands for."""

    size: Limit
    values: Limit


def _document(of: str, mib: int, values: int, way_out: str) -> DocumentLimits:
    return DocumentLimits(
        Limit(mib * _MIB, _BYTES, of, way_out), Limit(values, "values", of, way_out)
    )


NESTING = Limit(100, "levels", "YAML and JSON", "it is nested too deeply, or contains itself")
MANIFESTS = _document(
    "a file of manifests", 256, 10_000_000, "split it, and check what its aliases repeat"
)
SETTINGS = _document("settings", 1, 50_000, "keep only what differs from the defaults")
KUBECONFIG = _document("a kubeconfig", 1, 50_000, "make it with `kubectl config view --minify`")
SMALL_FILE = Limit(16 * _MIB, _BYTES, "such a file", "check that it is the right one")

SNAPSHOT = Limit(2048 * _MIB, _BYTES, "a snapshot", "ask the cluster itself")
SNAPSHOT_PARTS = Limit(100_000, "parts", "a snapshot", "take another with `muster snapshot`")
SNAPSHOT_PART = _document(
    "one part of a snapshot", 128, 10_000_000, "keep each on its own line, as `jq -c '.[]'` does"
)

TABLE = Limit(256 * _MIB, _BYTES, "a table", "split it, or leave out columns")
TABLE_LINES = Limit(5_000_000, "lines", "a table", "split it, or export a shorter period")
TABLE_LINE = Limit(_MIB, _BYTES, "one line", "save it as CSV, with a row on each line")
COLUMNS = Limit(20_000, "columns", "a table", "save it as CSV, with a row on each line")

_SMALLER = "try a part of the cluster, and of its work"
NODES = Limit(50_000, "nodes", "a simulated cluster", _SMALLER)
GPUS = Limit(1_000_000, "GPUs", "a simulated cluster", _SMALLER)
NODE_GPUS = Limit(1024, "GPUs", "one node or pod", "count whole cards")
PODS = Limit(500_000, "pods at once", "a simulated cluster", _SMALLER)
QUEUES = Limit(10_000, "queues", "a replay", "name the tenants' column with --queue-column")
QUEUE_DEPTH = Limit(16, "levels", "a tree of queues", "give it a parent nearer the top")
"""As in the engine."""
JOB_GPUS = Limit(100_000, "GPUs", "one job", "check that the column counts GPUs")
JOB_NODES = Limit(50_000, "nodes", "one job", "check that the column counts nodes")
JOB_ROOM = Limit(10**9, "CPUs or GiB", "one job", "check the unit")
JOB_PARTS = Limit(1000, "components", "one job", "check that the column holds job IDs")
DAYS = Limit(3650, "days", "a duration or a trace", "check units and years")
