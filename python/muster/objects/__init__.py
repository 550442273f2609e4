"""Kubernetes objects as plain dictionaries: building them, and reading what they say.

The audit and the stand-in kubelet judge the engine with these, so nothing here may call it.
"""

from typing import Any, TypeAlias

Object: TypeAlias = dict[str, Any]
Objects: TypeAlias = list[Object]
