"""Runs a kubeconfig's credential plugin, as client-go does.

kubernetes-asyncio would run it too, but ignores `provideClusterInfo` and `interactiveMode`, looks
for a relative command in the working directory, hides a prompt to log in, forgets when a
certificate expires, and leaves a plugin that hangs running.
"""

import base64
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import anyio

ANSWER_SECONDS = 60.0
LOGIN_SECONDS = 600.0
"""On a terminal, the plugin may be waiting for a person."""

_CLUSTER_FIELDS = (
    *("server", "tls-server-name", "insecure-skip-tls-verify", "certificate-authority-data"),
    *("proxy-url", "disable-compression"),
)
_EXTENSION = "client.authentication.k8s.io/exec"


class PluginError(Exception):
    """The message follows the words "its credential plugin"."""


@dataclass(frozen=True)
class Entry:
    """A kubeconfig's user or cluster."""

    fields: dict[str, Any]
    folder: Path
    """That of its file, where its relative paths start."""


@dataclass(frozen=True)
class Issued:
    fields: dict[str, str]
    """As a kubeconfig's user would have them."""
    expiry: datetime | None


async def run_plugin(user: Entry, cluster: Entry) -> Issued:
    """Raises `PluginError`."""
    plugin = user.fields["exec"]
    command, mode = str(plugin["command"]), plugin.get("interactiveMode", "IfAvailable")
    is_interactive = mode != "Never" and os.isatty(0)
    if mode == "Always" and not is_interactive:
        raise PluginError("needs a terminal, as its interactiveMode is Always")
    spec: dict[str, Any] = {"interactive": is_interactive}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _described(cluster)
    request = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
    environment = {each["name"]: str(each["value"]) for each in plugin.get("env") or ()}
    is_watched = sys.stderr.isatty()
    seconds = LOGIN_SECONDS if is_watched else ANSWER_SECONDS
    try:
        with anyio.fail_after(seconds):
            ended = await anyio.run_process(
                [user.folder / command if os.sep in command else command]
                + [str(each) for each in plugin.get("args") or ()],
                stdin=None if is_interactive else subprocess.DEVNULL,
                stderr=None if is_watched else subprocess.PIPE,
                env={**os.environ, **environment, "KUBERNETES_EXEC_INFO": json.dumps(request)},
                check=False,
            )
    except TimeoutError:
        raise PluginError(f"gave no answer in {seconds:.0f} s") from None
    except OSError as error:
        advice = plugin.get("installHint") or "check the user's exec.command"
        raise PluginError(f"{command} cannot be run ({error.strerror}); {advice}") from error
    if ended.returncode:
        said = (ended.stderr or b"")[-500:].decode(errors="replace").strip()
        raise PluginError(f"ended with status {ended.returncode}{said and f': {said}'}")
    return _read(ended.stdout, plugin["apiVersion"])


def _described(cluster: Entry) -> dict[str, Any]:
    found = {key: cluster.fields[key] for key in _CLUSTER_FIELDS if key in cluster.fields}
    if file := cluster.fields.get("certificate-authority"):
        found.setdefault(
            "certificate-authority-data", _encoded((cluster.folder / file).read_text())
        )
    for extension in cluster.fields.get("extensions") or ():
        if extension["name"] == _EXTENSION:
            found["config"] = extension["extension"]
    return found


def _read(output: bytes, version: str) -> Issued:
    """No error quotes the output, which may hold a secret."""
    try:
        answer = json.loads(output)
        is_as_asked = (answer["apiVersion"], answer["kind"]) == (version, "ExecCredential")
        status, fields = answer["status"], {}
        if token := status.get("token"):
            fields["token"] = str(token)
        if certificate := status.get("clientCertificateData"):
            fields["client-certificate-data"] = _encoded(certificate)
            fields["client-key-data"] = _encoded(status["clientKeyData"])
        expires = status.get("expirationTimestamp")
        if is_as_asked and fields:
            return Issued(fields, datetime.fromisoformat(expires).astimezone() if expires else None)
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
        pass
    raise PluginError(f"did not print an ExecCredential of {version} with a token or a certificate")


def _encoded(pem: str) -> str:
    return base64.b64encode(pem.encode()).decode()
