import base64
import json
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import anyio
import pytest
from yarl import URL

from muster.cluster import credentials
from muster.cluster.client import connect
from muster.cluster.credentials import CredentialsError, CredentialSource
from muster.cluster.response import NO_ANSWER
from muster.sandbox.faulty_proxy import answer

pytestmark = pytest.mark.anyio

NODES = "/api/v1/nodes"


@pytest.fixture
def cluster(plane):
    return {"server": plane.server, "certificate-authority": str(plane.authority)}


@pytest.fixture
def plugin(tmp_path):
    """A kubeconfig user whose plugin answers with `plugin.status` and counts its runs."""

    class Plugin:
        status, runs = tmp_path / "status.json", tmp_path / "runs"
        version = "client.authentication.k8s.io/v1"
        script = (
            f"import json; open({str(runs)!r}, 'a').write('.');"
            f"print(json.dumps(dict(apiVersion={version!r}, kind='ExecCredential',"
            f" status=json.load(open({str(status)!r})))))"
        )

        @property
        def user(self):
            command = {"command": sys.executable, "args": ["-S", "-c", self.script]}
            return {"exec": {"apiVersion": self.version, **command}}

    return Plugin()


async def test_a_refused_token_is_read_again_from_its_file(
    plane, cluster, write_kubeconfig, tmp_path
):
    token = tmp_path / "token"
    token.write_text("revoked\n")
    async with connect(
        CredentialSource(write_kubeconfig(cluster, {"tokenFile": "token"}))
    ) as client:
        token.write_text(plane.token_for() + "\n")
        assert (await client.send("GET", NODES)).status == 401
        assert (await client.request("GET", NODES)).status == 200


async def test_a_rotated_token_is_used_before_the_old_one_is_refused(
    plane, proxy, write_kubeconfig, tmp_path, monkeypatch
):
    monkeypatch.setattr(credentials, "RELOAD_SECONDS", 0.05)
    token, rotated = tmp_path / "token", plane.token_for()
    token.write_text(plane.token_for())
    kubeconfig = write_kubeconfig({"server": proxy.url}, {"tokenFile": str(token)})
    async with connect(CredentialSource(kubeconfig)) as client, anyio.create_task_group() as tasks:
        token.write_text(rotated)
        tasks.start_soon(client.keep_credentials_fresh)
        with anyio.fail_after(60):
            while f"Bearer {rotated}" not in [seen.authorization for seen in proxy.seen(NODES)]:
                assert (await client.send("GET", NODES)).status == 200
        tasks.cancel_scope.cancel()


async def test_many_refusals_run_a_plugin_once(plane, cluster, write_kubeconfig, plugin):
    far_off = "2999-01-01T00:00:00Z"
    plugin.status.write_text(json.dumps({"token": "revoked", "expirationTimestamp": far_off}))
    statuses = []

    async def ask():
        statuses.append((await client.request("GET", NODES)).status)

    async with connect(CredentialSource(write_kubeconfig(cluster, plugin.user))) as client:
        plugin.status.write_text(json.dumps({"token": plane.token_for()}))
        async with anyio.create_task_group() as tasks:
            for _ in range(4):
                tasks.start_soon(ask)
    assert statuses == [200] * 4
    assert plugin.runs.read_text() == ".."


async def test_good_credentials_outlive_a_failed_reload(plane, cluster, write_kubeconfig):
    kubeconfig = write_kubeconfig(cluster, {"token": plane.token_for()})
    async with connect(CredentialSource(kubeconfig)) as client:
        kubeconfig.write_text("{half written")
        await client.reload_credentials()
        assert (await client.send("GET", NODES)).status == 200


async def test_a_reload_keeps_the_connections(plane, cluster, write_kubeconfig):
    source = CredentialSource(write_kubeconfig(cluster, {"token": "any"}))
    assert (await source.load()).tls is (await source.load()).tls


async def test_inside_a_pod_the_service_account_is_used(plane, tmp_path, monkeypatch):
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(URL(plane.server).port))
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", tmp_path)
    with pytest.raises(CredentialsError, match="token file does not exist"):
        await CredentialSource().load()

    (tmp_path / "ca.crt").write_bytes(plane.authority.read_bytes())
    (tmp_path / "token").write_text("expired")
    async with connect(CredentialSource()) as client:
        (tmp_path / "token").write_text(plane.token_for())
        assert (await client.request("GET", NODES)).status == 200


@pytest.mark.parametrize("way", ["send", "request"])
async def test_the_server_must_prove_itself_unless_told_otherwise(plane, write_kubeconfig, way):
    async def ask(**changes):
        kubeconfig = write_kubeconfig({"server": plane.server, **changes}, {"token": token})
        async with connect(CredentialSource(kubeconfig)) as client:
            return await getattr(client, way)("GET", NODES)

    token = plane.token_for()
    inline = {"certificate-authority-data": base64.b64encode(plane.authority.read_bytes()).decode()}
    untrusted = await ask()
    assert untrusted.status == NO_ANSWER
    assert "certificate is not trusted" in untrusted.message
    assert (await ask(**inline)).status == 200
    assert (await ask(**inline, **{"tls-server-name": "other.invalid"})).status == NO_ANSWER
    assert (await ask(**{"insecure-skip-tls-verify": True})).status == 200


async def test_a_proxy_url_is_used(plane, proxy, write_kubeconfig):
    cluster = {"server": proxy.url + "/unused", "proxy-url": proxy.url}
    proxy.on("^GET /unused/version", answer(200, "proxied"))
    async with connect(CredentialSource(write_kubeconfig(cluster, {}))) as client:
        assert (await client.send("GET", "/version")).body == b"proxied"
    assert proxy.seen("version")[0].target == f"{proxy.url}/unused/version"


async def test_of_several_files_the_first_chooses_the_context(write_kubeconfig, monkeypatch):
    first = write_kubeconfig({"server": "https://127.0.0.1:1"}, {})
    second = write_kubeconfig({"server": "https://127.0.0.1:2"}, {})
    second.write_text(second.read_text().replace("test", "second"))
    monkeypatch.setenv("KUBECONFIG", f"{first}:{second}")
    assert (await CredentialSource().load()).server == "https://127.0.0.1:1"
    assert (await CredentialSource(context="second").load()).server == "https://127.0.0.1:2"


SERVER = {"server": "https://127.0.0.1:1"}
EXEC = {"apiVersion": "client.authentication.k8s.io/v1"}


@pytest.mark.parametrize(
    ("cluster", "user", "said"),
    [
        ({"insecure-skip-tls-verify": False}, {}, "`server` is not a URL"),
        ({"server": "127.0.0.1:6443"}, {}, "`server` is not a URL"),
        ({**SERVER, "certificate-authority": "absent.crt"}, {}, "absent.crt"),
        ({**SERVER, "certificate-authority-data": "AAAA"}, {}, "certificate or key"),
        (SERVER, {"tokenFile": "absent-token"}, "absent-token"),
        (SERVER, {"token": "two\nlines"}, "line break"),
        (SERVER, {"auth-provider": {"name": "gcp"}}, "gcp is not supported"),
        (SERVER, {"token": "t", "as": "someone"}, "impersonates"),
        (SERVER, {"exec": {**EXEC, "command": "/absent/plugin"}}, "plugin .* cannot be run"),
        (SERVER, {"exec": {**EXEC, "command": "absent", "installHint": "try apt"}}, "try apt"),
        (SERVER, {"exec": {**EXEC, "command": "true"}}, "did not print an ExecCredential"),
        (SERVER, {"exec": {**EXEC, "command": "true", "interactiveMode": "Always"}}, "terminal"),
        (SERVER, {"exec": {**EXEC, "command": "false"}}, "plugin ended with status 1"),
    ],
)
async def test_a_bad_entry_is_named(write_kubeconfig, cluster, user, said):
    with pytest.raises(CredentialsError, match=said):
        await CredentialSource(write_kubeconfig(cluster, user)).load()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "not a kubeconfig"),
        ("just words", "not a kubeconfig"),
        ("users: [{token: hush", "line 1 is not valid YAML"),
        ("clusters: []", "no current-context"),
        ("{current-context: b, contexts: [{name: a}]}", '"b" not found; it has: a'),
        ("{current-context: a, contexts: [{name: a, context: {user: u}}]}", 'user "u"'),
        ("{current-context: a, contexts: [{name: a, context: {cluster: c}}]}", "name c"),
    ],
)
async def test_a_bad_file_is_described_without_quoting_it(tmp_path, text, said):
    (tmp_path / "kubeconfig").write_text(text)
    with pytest.raises(CredentialsError, match=said) as refusal:
        await CredentialSource(tmp_path / "kubeconfig").load()
    assert "hush" not in str(refusal.value)


@pytest.fixture
def script(tmp_path):
    """A kubeconfig user whose plugin is a shell script beside the kubeconfig."""

    def script(text, status=None, **fields):
        printed = json.dumps({**EXEC, "kind": "ExecCredential", "status": status or {"token": "t"}})
        (tmp_path / "plugin").write_text(f"#!/bin/sh\n{text}\ncat <<'END'\n{printed}\nEND\n")
        (tmp_path / "plugin").chmod(0o755)
        return {"exec": {**EXEC, "command": "./plugin", **fields}}

    return script


async def test_a_plugin_is_found_beside_its_kubeconfig_and_told_of_the_cluster(
    cluster, write_kubeconfig, script, tmp_path
):
    told = tmp_path / "told"
    user = script(f'echo "$KUBERNETES_EXEC_INFO" > {told}', provideClusterInfo=True)
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}
    kubeconfig = write_kubeconfig(cluster | {"extensions": [extension]}, user)
    assert (await CredentialSource(kubeconfig).load()).authorization == "Bearer t"
    spec = json.loads(told.read_text())["spec"]
    authority = base64.b64decode(spec["cluster"].pop("certificate-authority-data"))
    assert authority.startswith(b"-----BEGIN CERTIFICATE")
    described = {"server": cluster["server"], "config": {"audience": "a"}}
    assert spec == {"interactive": False, "cluster": described}


async def test_a_plugin_may_say_more_than_a_pipe_holds(write_kubeconfig, script):
    user = script("head -c 1000000 /dev/zero >&2")
    assert (await CredentialSource(write_kubeconfig(SERVER, user)).load()).authorization


async def test_a_plugin_that_hangs_is_ended(write_kubeconfig, script, tmp_path, monkeypatch):
    monkeypatch.setattr("muster.cluster.plugin.ANSWER_SECONDS", 1)
    user = script(f"echo $$ > {tmp_path / 'pid'}; exec sleep 600")
    with pytest.raises(CredentialsError, match="no answer in 1 s"):
        await CredentialSource(write_kubeconfig(SERVER, user)).load()
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


async def test_a_plugins_certificate_is_renewed_before_it_expires(plane, write_kubeconfig, script):
    status = {
        "clientCertificateData": plane.authority.read_text(),
        "clientKeyData": plane.key.read_text(),
        "expirationTimestamp": (datetime.now(UTC) + timedelta(hours=1)).isoformat(),
    }
    loaded = await CredentialSource(write_kubeconfig(SERVER, script("", status))).load()
    assert 3000 < loaded.reload_after < 3600


async def test_a_token_file_goes_before_a_token_and_both_before_a_plugin(
    write_kubeconfig, script, tmp_path
):
    async def chosen(user):
        return (await CredentialSource(write_kubeconfig(SERVER, user)).load()).authorization

    (tmp_path / "token").write_text("filed")
    assert await chosen({"token": "written", "tokenFile": "token"}) == "Bearer filed"
    assert await chosen({"token": "written", "tokenFile": "absent"}) == "Bearer written"
    assert await chosen({"token": "written", **script("exit 1")}) == "Bearer written"


async def test_an_oidc_token_is_used_until_it_expires_and_never_renewed(write_kubeconfig, proxy):
    async def load(expiry):
        claims = json.dumps({"exp": expiry, "name": "???>>>"}).encode()
        token = f"head.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.signature"
        config = {"id-token": token, "refresh-token": "r", "idp-issuer-url": proxy.url}
        user = {"auth-provider": {"name": "oidc", "config": config}}
        loaded = await CredentialSource(write_kubeconfig(SERVER, user)).load()
        return loaded.authorization == f"Bearer {token}"

    assert await load(10**10)
    with pytest.raises(CredentialsError, match="any kubectl command renews it"):
        await load(1)
    assert not proxy.seen("")


def test_the_library_is_loaded_without_its_generated_models_and_can_still_be_imported_whole():
    program = """
import muster.cluster.credentials
assert "V1Pod" not in [each.__name__ for each in object.__subclasses__()]
from kubernetes_asyncio.client import V1Pod
"""
    subprocess.run([sys.executable, "-c", program], check=True)


async def test_a_vast_kubeconfig_is_refused_unread(tmp_path):
    (file := tmp_path / "vast").touch()
    os.truncate(file, 17 << 20)
    with pytest.raises(CredentialsError, match="vast: over the limit of 16 MiB"):
        await CredentialSource(f"{tmp_path / 'absent'}{os.pathsep}{file}").load()
