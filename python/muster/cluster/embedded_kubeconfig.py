"""Credentials from a kubeconfig that someone else wrote, such as one in a Secret.

Its author must gain nothing of this process: no command is run and no file is read for it, which is
why the library's loader is not used. A refusal is shown to users, so it quotes nothing of the text.
"""

import base64
import ssl
import tempfile
from itertools import islice
from typing import Any

from yarl import URL

from muster.cluster.credentials import Credentials, CredentialsError, tls_context
from muster.inputs import InputError, limits
from muster.inputs.documents import documents_in
from muster.inputs.files import decoded
from muster.inputs.limits import LimitError
from muster.inputs.yaml_documents import YamlError

_USE_TOKEN = "give a `token`, or `client-certificate-data` and `client-key-data`"
_EMBED = "embed it with `kubectl config view --minify --flatten`"
_REFUSED = {
    "cluster": {
        "certificate-authority": f"names a file; {_EMBED}",
        "insecure-skip-tls-verify": "turns off TLS verification; give `certificate-authority-data`",
    },
    "user": {
        "exec": f"runs a command; {_USE_TOKEN}",
        "auth-provider": f"runs a plugin; {_USE_TOKEN}",
        "tokenFile": "names a file; give the `token` itself",
        "client-certificate": f"names a file; {_EMBED}",
        "client-key": f"names a file; {_EMBED}",
        "username": f"is not supported; {_USE_TOKEN}",
        "as": "impersonates, which is not supported",
    },
}
_IT = "the kubeconfig"
_MASKS = ("REDACTED", "DATA+OMITTED")
_NOT_A_KUBECONFIG = "not a kubeconfig; expected lists of named clusters, users and contexts"


class EmbeddedKubeconfig:
    def __init__(self, text: bytes) -> None:
        """Raises `CredentialsError`."""
        document = _parse(text)
        clusters, users = _section(document, "cluster"), _section(document, "user")
        context = _chosen(_section(document, "context"), document, "current-context")
        cluster, user = _chosen(clusters, context, "cluster"), _chosen(users, context, "user")
        self.credentials = Credentials(
            server=_server(cluster),
            tls=_tls(cluster, user),
            authorization=_authorization(user),
            server_name=_server_name(cluster),
            proxy=_proxy(cluster),
        )

    async def load(self) -> Credentials:
        return self.credentials


def _parse(text: bytes) -> dict[str, Any]:
    try:
        found = documents_in(decoded(text, _IT), _IT, limits.KUBECONFIG, typed=True)
        documents = [each.value for each in islice(found, 2)]
    except LimitError as error:
        raise CredentialsError(str(error)) from None
    except YamlError as error:
        raise CredentialsError(f"line {error.line} is not valid YAML") from None
    except InputError:
        raise CredentialsError("not UTF-8 text, or not valid JSON") from None
    if len(documents) > 1:
        raise CredentialsError("it holds several YAML documents; keep one")
    if not documents or not isinstance(document := documents[0], dict):
        raise CredentialsError(_NOT_A_KUBECONFIG)
    return document


def _section(document: dict[str, Any], kind: str) -> dict[str, dict[str, Any]]:
    """Entries that are not in use are judged too: a kubeconfig is accepted or refused whole."""
    entries = document.get(f"{kind}s")
    if not isinstance(entries, list):
        raise CredentialsError(_NOT_A_KUBECONFIG)
    named = {}
    for index, entry in enumerate(entries):
        fields = (entry.get(kind) or {}) if isinstance(entry, dict) else None
        if not isinstance(fields, dict) or not (name := _text(entry, "name")):
            raise CredentialsError(_NOT_A_KUBECONFIG)
        if name in named:
            raise CredentialsError(f"{kind}s[{index}] has the name of an earlier one; keep one")
        for key, complaint in _REFUSED.get(kind, {}).items():
            if fields.get(key):
                raise CredentialsError(f"{kind}s[{index}].{kind}.{key} {complaint}")
        named[name] = fields
    return named


def _chosen(named: dict[str, dict[str, Any]], chooser: dict[str, Any], key: str) -> dict[str, Any]:
    if not (name := _text(chooser, key)):
        raise CredentialsError(f"no `{key}` is chosen")
    if name not in named:
        raise CredentialsError(f"the chosen `{key}` is not defined")
    return named[name]


def _text(fields: dict[str, Any], key: str) -> str:
    value = fields.get(key)
    if not isinstance(value, str | int | None):
        raise CredentialsError(f"`{key}` is not text; put it in quotes")
    if value in _MASKS:
        raise CredentialsError(f"`{key}` was masked by kubectl; {_EMBED}")
    return "" if value is None else str(value).strip()


def _url(cluster: dict[str, Any], key: str, schemes: tuple[str, ...]) -> str:
    try:
        url = URL(_text(cluster, key))
        (url.raw_host or "").encode("idna")
    except ValueError:
        url = URL()
    # Errors quote the URL, so it may hold no password.
    if url.scheme not in schemes or not url.host or url.user or url.password or url.query_string:
        raise CredentialsError(f"`{key}` is not a URL such as {schemes[0]}://host:port")
    return str(url).rstrip("/")


def _server(cluster: dict[str, Any]) -> str:
    return _url(cluster, "server", ("https",))


def _proxy(cluster: dict[str, Any]) -> str | None:
    if not (text := _text(cluster, "proxy-url")):
        return None
    if text.lower().startswith("socks"):
        raise CredentialsError("`proxy-url` is a SOCKS proxy, which is not supported; use HTTP")
    if "@" in text:
        raise CredentialsError(
            "`proxy-url` holds a user or password, which is not supported; "
            "have the proxy let the manager through without"
        )
    return _url(cluster, "proxy-url", ("http", "https"))


def _server_name(cluster: dict[str, Any]) -> str | None:
    if not (name := _text(cluster, "tls-server-name")):
        return None
    try:
        URL.build(host=name)
        return name.encode("idna").decode()
    except ValueError:
        raise CredentialsError("`tls-server-name` is not a host name") from None


def _authorization(user: dict[str, Any]) -> str | None:
    token = _text(user, "token")
    if not token and not user.get("client-certificate-data"):
        raise CredentialsError(f"the user has no credentials; {_USE_TOKEN}")
    if not (token.isascii() and token.isprintable()):
        raise CredentialsError("the token holds a line break or another odd character")
    return f"Bearer {token}" if token else None


def _tls(cluster: dict[str, Any], user: dict[str, Any]) -> ssl.SSLContext:
    authority = _pem(cluster, "certificate-authority-data")
    try:
        context = tls_context(cadata=authority or None)
    except (ssl.SSLError, ValueError):
        raise CredentialsError("`certificate-authority-data` holds no certificate") from None
    if certificate := _pem(user, "client-certificate-data"):
        key = _pem(user, "client-key-data")
        try:
            # The ssl module reads keys only from files. This one is private, and gone at once.
            with tempfile.NamedTemporaryFile("w") as file:
                print(certificate, key, sep="\n", file=file, flush=True)
                context.load_cert_chain(file.name, password="")
        except ssl.SSLError:
            raise CredentialsError(
                "`client-certificate-data` and `client-key-data` are not a certificate and "
                "its unencrypted key"
            ) from None
        except OSError as error:
            raise CredentialsError(f"loading a key takes a writable /tmp: {error}") from error
    return context


def _pem(fields: dict[str, Any], key: str) -> str:
    try:
        pem = base64.b64decode("".join(_text(fields, key).split()), validate=True)
    except ValueError:
        raise CredentialsError(f"`{key}` is not PEM in base64") from None
    # The ssl module takes only ASCII, but the comments of a bundle name authorities in any script.
    return pem.decode("utf-8-sig", "replace").encode("ascii", "replace").decode()
