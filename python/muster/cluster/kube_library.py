"""The parts of kubernetes-asyncio that Muster uses, without the rest.

Importing anything from that package runs its `__init__` files, which load about a thousand
generated models and APIs. That is half of the scheduler's start-up CPU and a third of its memory,
for classes that it never touches.
"""

import importlib
import importlib.util
import sys
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = ["Configuration", "KubeConfigLoader", "KubeConfigMerger", "load_incluster_config"]

_PACKAGE = "kubernetes_asyncio"


def _import_parts() -> tuple[ModuleType, ModuleType]:
    configuration = importlib.import_module(f"{_PACKAGE}.client.configuration")
    # The loaders import two names from the client's package, and use only this one for us.
    client = vars(sys.modules[f"{_PACKAGE}.client"])
    client.setdefault("Configuration", configuration.Configuration)
    client.setdefault("ApiClient", object)
    return configuration, importlib.import_module(f"{_PACKAGE}.config")


def _import_parts_alone() -> tuple[ModuleType, ModuleType]:
    """Stands in empty packages for the two heavy ones, and leaves no trace of that."""
    try:
        for name in (_PACKAGE, f"{_PACKAGE}.client"):
            if spec := importlib.util.find_spec(name):
                sys.modules[name] = importlib.util.module_from_spec(spec)
        return _import_parts()
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == _PACKAGE]:
            del sys.modules[name]


if TYPE_CHECKING:
    from kubernetes_asyncio.client import Configuration
    from kubernetes_asyncio.config import load_incluster_config
    from kubernetes_asyncio.config.kube_config import KubeConfigLoader, KubeConfigMerger
else:
    try:
        _client, _config = _import_parts() if _PACKAGE in sys.modules else _import_parts_alone()
    except (ImportError, AttributeError):
        # A release that is laid out otherwise still works, only slower.
        _client, _config = _import_parts()
    Configuration = _client.Configuration
    load_incluster_config = _config.load_incluster_config
    KubeConfigLoader = _config.kube_config.KubeConfigLoader
    KubeConfigMerger = _config.kube_config.KubeConfigMerger
