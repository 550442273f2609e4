"""Until the extension exports its tables."""

from pathlib import Path

from muster import _native

if not hasattr(_native, "owner_kinds"):
    _TABLE = Path(__file__).parents[3] / "rust/kube/src/owners/kinds.json"
    _WORDS = "muster.sh/ kai. volcano koordinator kueue pod-group gpu- index exclusive volume pv. nvidia.com/ /size group-name"
    _native.owner_kinds = _TABLE.read_text
    _native.reads_annotation = lambda key: any(word in key for word in _WORDS.split())
