import base64
import json
import ssl
from datetime import UTC, datetime

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from muster.cluster.credentials import CredentialsError
from muster.cluster.embedded_kubeconfig import EmbeddedKubeconfig
from muster.controllers.key_pair import KeyPair

SECRET = "hunter2"
SERVER = "https://127.0.0.1:6443"


@pytest.fixture(scope="module")
def pem():
    return KeyPair.make(["127.0.0.1"], datetime.now(UTC))


def encoded(pem):
    return base64.b64encode(pem).decode()


def kubeconfig(cluster=(), user=(), **top):
    return {
        "clusters": [{"name": "c", "cluster": {"server": SERVER, **dict(cluster)}}],
        "users": [{"name": "u", "user": {"token": SECRET, **dict(user)}}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "x",
    } | top


def read(document):
    text = document if isinstance(document, bytes) else yaml.safe_dump(document).encode()
    return EmbeddedKubeconfig(text).credentials


def refusal(document):
    with pytest.raises(CredentialsError) as refused:
        read(document)
    assert SECRET not in str(refused.value)
    return str(refused.value)


def test_a_token_and_an_embedded_authority_are_used_and_the_server_is_verified(pem):
    cluster = {
        "certificate-authority-data": encoded(pem.certificate),
        "insecure-skip-tls-verify": False,
        "tls-server-name": "worker.example.com",
    }
    credentials = read(kubeconfig(cluster, {"token": f"{SECRET}\n", "exec": None}))
    assert (credentials.server, credentials.authorization) == (SERVER, f"Bearer {SECRET}")
    assert credentials.server_name == "worker.example.com"
    assert credentials.tls.cert_store_stats()["x509"] == 1
    assert (credentials.tls.verify_mode, credentials.tls.check_hostname) == (
        ssl.CERT_REQUIRED,
        True,
    )
    assert SECRET not in repr(credentials)


def test_a_client_certificate_is_used_and_its_key_is_left_in_no_file(pem, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    user = {"token": None, "client-certificate-data": encoded(pem.certificate)}
    assert read(kubeconfig(user=user | {"client-key-data": encoded(pem.key)})).authorization is None
    assert "not a certificate and its unencrypted key" in refusal(kubeconfig(user=user))
    assert list(tmp_path.iterdir()) == []


def test_a_command_is_refused_and_not_run(tmp_path):
    plugin = {"command": "touch", "args": [str(tmp_path / SECRET)]}
    assert "users[0].user.exec runs a command" in refusal(kubeconfig(user={"exec": plugin}))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("document", "said"),
    [
        (kubeconfig(user={"auth-provider": {"name": SECRET}}), "auth-provider runs a plugin"),
        (kubeconfig(user={"tokenFile": SECRET}), "tokenFile names a file"),
        (kubeconfig(user={"client-certificate": SECRET}), "client-certificate names a file"),
        (kubeconfig(user={"client-key": SECRET}), "client-key names a file"),
        (kubeconfig({"certificate-authority": SECRET}), "certificate-authority names a file"),
        (kubeconfig({"insecure-skip-tls-verify": True}), "turns off TLS verification"),
        (kubeconfig({"server": "http://127.0.0.1:8080"}), "`server` is not a URL such as https"),
        (kubeconfig({"server": f"https://me:{SECRET}@127.0.0.1"}), "`server` is not a URL"),
        (kubeconfig({"server": "https://127.0.0.1:port"}), "`server` is not a URL"),
        (kubeconfig({"server": "https://a..b"}), "`server` is not a URL"),
        (kubeconfig({"proxy-url": f"http://me:{SECRET}@127.0.0.1"}), "holds a user or password"),
        (kubeconfig({"proxy-url": "socks5://127.0.0.1:1080"}), "is a SOCKS proxy"),
        (kubeconfig({"proxy-url": "127.0.0.1:3128"}), "`proxy-url` is not a URL"),
        (kubeconfig({"certificate-authority-data": encoded(b"\xff")}), "holds no certificate"),
        (yaml.safe_dump_all([kubeconfig()] * 2).encode(), "several YAML documents"),
        (kubeconfig({"tls-server-name": "a..b"}), "is not a host name"),
        (kubeconfig(user={"username": "me", "password": SECRET}), "username is not supported"),
        (kubeconfig(user={"as": SECRET}), "impersonates"),
        (kubeconfig(user={"token": ""}), "the user has no credentials"),
        (kubeconfig(user={"token": f"{SECRET}\nHost: x"}), "line break"),
        (kubeconfig(user={"token": "REDACTED"}), "`token` was masked by kubectl"),
        (kubeconfig({"certificate-authority-data": "DATA+OMITTED"}), "was masked by kubectl"),
        (kubeconfig({"certificate-authority-data": f"-{SECRET}-"}), "is not PEM in base64"),
        (kubeconfig({"certificate-authority-data": encoded(b"text")}), "holds no certificate"),
        (kubeconfig(**{"current-context": ""}), "no `current-context` is chosen"),
        (kubeconfig(**{"current-context": SECRET}), "`current-context` is not defined"),
        (kubeconfig(users=[{"name": "u"}, {"name": "u"}]), "users[1] has the name of an earlier"),
        (kubeconfig(users=[{"name": "u"}, {"name": "v", "user": {"exec": "x"}}]), "users[1].user"),
        (kubeconfig(users={"u": SECRET}), "not a kubeconfig"),
        (b"", "not a kubeconfig"),
        (SECRET.encode(), "not a kubeconfig"),
        (f"a: b\ntoken: *{SECRET}".encode(), "line 2 is not valid YAML"),
        (f"token: !!int {SECRET}".encode(), "not valid YAML"),
        (b"\xff\x00\xff", "not UTF-8 text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_cause_and_quotes_nothing(document, said):
    assert said in refusal(document)


@pytest.mark.parametrize(
    "saved",
    [
        yaml.safe_dump(kubeconfig()).encode("utf-8-sig"),
        yaml.safe_dump(kubeconfig()).replace("\n", "\r\n").encode("utf-16"),
        json.dumps(kubeconfig()).encode(),
        json.dumps(kubeconfig(), indent="\t").encode("utf-8-sig"),
        f"---\n{yaml.safe_dump(kubeconfig())}---\n# The end\n".encode(),
    ],
    ids=["bom", "powershell", "json", "tabs", "separators"],
)
def test_how_it_was_saved_makes_no_difference(saved):
    assert read(saved).authorization == f"Bearer {SECRET}"


@pytest.mark.parametrize("lead", ["# Főtanúsítvány\n".encode(), b"# F\xf5\n", b"\xef\xbb\xbf"])
def test_what_stands_before_a_certificate_need_not_be_ascii(pem, lead):
    certificate = encoded(lead + pem.certificate)
    user = {"client-certificate-data": certificate, "client-key-data": encoded(lead + pem.key)}
    credentials = read(kubeconfig({"certificate-authority-data": certificate}, user))
    assert credentials.tls.cert_store_stats()["x509"] == 1


FIELDS = ["server", "token", "tls-server-name", "proxy-url", "certificate-authority-data"]
VALUES = st.none() | st.integers() | st.text() | st.binary() | st.lists(st.text(), max_size=1)


@settings(deadline=None, max_examples=50)
@given(st.sampled_from(FIELDS), VALUES)
def test_any_value_is_taken_or_refused_in_one_line(pem, field, value):
    cluster = {"certificate-authority-data": encoded(pem.certificate), field: value}
    try:
        said = read(kubeconfig(cluster, {field: value})).server
    except CredentialsError as error:
        said = str(error)
    assert said.isprintable()
