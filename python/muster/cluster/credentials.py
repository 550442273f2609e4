"""Where the API server is and how to prove who we are, from a kubeconfig or from inside a pod.

kubernetes-asyncio parses kubeconfigs. Its loaders read a token only once, so each `load` starts
from a new one.
"""

import base64
import functools
import json
import logging
import math
import os
import ssl
import time
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol

import yaml
from yarl import URL

from muster.cluster.kube_library import (
    Configuration,
    KubeConfigLoader,
    KubeConfigMerger,
    load_incluster_config,
)
from muster.cluster.plugin import Entry, PluginError, run_plugin
from muster.inputs import limits
from muster.inputs.files import check_size

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
RELOAD_SECONDS = 60.0


class CredentialsError(Exception):
    """Credentials could not be loaded. The message is one line that names the cause."""


@dataclass(frozen=True)
class Credentials:
    server: str
    tls: ssl.SSLContext
    authorization: str | None = field(default=None, repr=False)
    server_name: str | None = None
    proxy: str | None = field(default=None, repr=False)
    reload_after: float = RELOAD_SECONDS
    namespace: str = "default"
    """That of the context, or of the pod."""


class Loader(Protocol):
    async def load(self) -> Credentials:
        """Raises `CredentialsError`."""


class CredentialSource:
    """The first of: `kubeconfig`, $KUBECONFIG, the pod's ServiceAccount, ~/.kube/config."""

    def __init__(self, kubeconfig: str | Path | None = None, context: str | None = None) -> None:
        self._paths = str(kubeconfig or os.environ.get("KUBECONFIG", ""))
        self._context = context
        if not self._paths and (context or not os.environ.get("KUBERNETES_SERVICE_HOST")):
            self._paths = "~/.kube/config"

    async def load(self) -> Credentials:
        # The library logs what it then raises, and would say it in a format of its own.
        logging.getLogger("kubernetes_asyncio").setLevel(logging.CRITICAL)
        try:
            return await self._from_kubeconfig() if self._paths else _from_pod()
        except Exception as error:
            # The library validates little: a malformed file can raise nearly anything.
            origin = f"kubeconfig {self._paths}" if self._paths else f"{SERVICE_ACCOUNT}"
            raise CredentialsError(" ".join(f"{origin}: {_cause(error)}".split())) from error

    async def _from_kubeconfig(self) -> Credentials:
        merger = _merged(self._paths)
        if merger.config is None:
            raise CredentialsError("no such file; name one with --kubeconfig or $KUBECONFIG")
        # Fixed at the first load, so that `kubectl config use-context` cannot move us.
        self._context = self._context or _current_context(merger.config_files)
        context, user, cluster = _read_context(self._context, merger.config_files)
        # The loader shares these entries, and so finds the user as this leaves it.
        reload_after = await _settle_user(user, cluster)

        loader = KubeConfigLoader(merger.config, self._context, config_base_path=None)
        configuration = Configuration(host="")
        await loader.load_and_set(configuration)
        namespace = str(context.get("namespace") or "default")
        return replace(_credentials(configuration, reload_after), namespace=namespace)


def _merged(paths: str) -> KubeConfigMerger:
    for each in paths.split(os.pathsep):
        check_size(Path(each).expanduser(), limits.SMALL_FILE)
    return KubeConfigMerger(paths)


async def _settle_user(user: Entry, cluster: Entry) -> float:
    """Leave the user the one way to log in that kubectl would take. Returns `reload_after`."""
    fields = user.fields
    if provider := fields.pop("auth-provider", None):
        fields["token"] = _id_token(provider)
    if fields.get("tokenFile") and (user.folder / fields["tokenFile"]).exists():
        fields.pop("token", None)
    if not fields.get("exec") or fields.get("token") or fields.get("tokenFile"):
        fields.pop("exec", None)
        return RELOAD_SECONDS
    issued = await run_plugin(user, cluster)
    del fields["exec"]
    fields.update(issued.fields)
    if issued.expiry is None:
        return math.inf  # Such a credential is good until the server refuses it.
    left = (issued.expiry - datetime.now(UTC)).total_seconds()
    return max(left - RELOAD_SECONDS, left / 2, 1.0)


def _id_token(provider: dict[str, Any]) -> str:
    """Renewal is left to kubectl.

    The library would send the refresh token without checking the issuer's certificate, and not save
    the one that replaces it.
    """
    if provider["name"] != "oidc":
        raise CredentialsError(f"auth-provider {provider['name']} is not supported; use `exec`")
    token = str((provider.get("config") or {}).get("id-token", ""))
    try:
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        if claims["exp"] > time.time():
            return token
    except (IndexError, ValueError, KeyError, TypeError):
        pass
    raise CredentialsError(
        "its OIDC id-token is missing or has expired; any kubectl command renews it"
    )


def _from_pod() -> Credentials:
    configuration = Configuration()
    load_incluster_config(
        configuration,
        try_refresh_token=False,
        token_filename=str(SERVICE_ACCOUNT / "token"),
        cert_filename=str(SERVICE_ACCOUNT / "ca.crt"),
    )
    file = SERVICE_ACCOUNT / "namespace"
    namespace = file.read_text().strip() if file.exists() else "default"
    return replace(_credentials(configuration, RELOAD_SECONDS), namespace=namespace)


def _current_context(files: dict[str, Any]) -> str:
    """The first file's that has one, as kubectl chooses. The library would take the last."""
    for file in files.values():
        if name := file.get("current-context"):
            return str(name)
    raise CredentialsError("it has no current-context; choose one with --context")


def _read_context(name: str, files: dict[str, Any]) -> tuple[dict[str, Any], Entry, Entry]:
    """With its user and cluster, refusing what the library would turn into another identity."""

    def named(kind: str) -> dict[str, Entry]:
        entries = [
            (path, each) for path, file in files.items() for each in file.get(f"{kind}s") or []
        ]
        return {
            each["name"]: Entry(each.get(kind) or {}, Path(path).absolute().parent)
            for path, each in reversed(entries)
        }

    contexts, users, absent = named("context"), named("user"), Entry({}, Path())
    if name not in contexts:
        known = ", ".join(sorted(contexts)) or "none"
        raise CredentialsError(f'context "{name}" not found; it has: {known}')
    context = contexts[name].fields
    who = context.get("user", "")
    if who and who not in users:
        raise CredentialsError(f'context "{name}" names user "{who}", which is not defined')
    user = users.get(who, absent)
    if user.fields.get("as"):
        raise CredentialsError(f'user "{who}" impersonates with `as`, which is not supported')
    return context, user, named("cluster").get(context.get("cluster", ""), absent)


def _credentials(configuration: Configuration, reload_after: float) -> Credentials:
    server = URL(configuration.host or "")
    if server.scheme not in ("http", "https") or not server.host or server.user:
        raise CredentialsError("the cluster's `server` is not a URL such as https://host:6443")
    # A token file usually ends in a newline, which no header may hold.
    authorization = configuration.api_key.get("BearerToken", "").strip()
    if not authorization.isprintable():
        raise CredentialsError("the token holds a line break or another control character")
    files = (configuration.ssl_ca_cert, configuration.cert_file, configuration.key_file)
    contents = tuple(Path(file).read_bytes() for file in files if file)
    return Credentials(
        server=str(server).rstrip("/"),
        tls=_tls(*files, verify=configuration.verify_ssl, _contents=contents),
        authorization=authorization or None,
        server_name=configuration.tls_server_name,
        proxy=configuration.proxy,
        reload_after=reload_after,
    )


def tls_context(cafile: str | None = None, cadata: str | None = None) -> ssl.SSLContext:
    """It trusts the given authority, or with none the system's."""
    context = ssl.create_default_context(cafile=cafile, cadata=cadata)
    # Python 3.13 demands certificate extensions that kubectl does not, and older clusters lack.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


@functools.lru_cache(maxsize=8)
def _tls(
    authority: str | None,
    certificate: str | None,
    key: str | None,
    *,
    verify: bool,
    _contents: tuple[bytes, ...],
) -> ssl.SSLContext:
    """Cached by content: aiohttp pools connections per context, so a new one drops them all."""
    context = tls_context(cafile=authority)
    if certificate:
        context.load_cert_chain(certificate, key, password="")
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def _cause(error: Exception) -> str:
    match error:
        case yaml.MarkedYAMLError(problem_mark=mark) if mark:
            # Not the error's own text, which may quote a line that holds a token.
            return f"line {mark.line + 1} is not valid YAML: {error.problem}"
        case PluginError():
            return f"its credential plugin {error}"
        case ssl.SSLError():
            return f"a certificate or key in it cannot be read ({error.reason or 'not PEM'})"
        case TypeError() | AttributeError() | KeyError() | AssertionError():
            return "not a kubeconfig; expected lists of named clusters, users and contexts"
        case _:
            return str(error)
