"""Proxies and certificates. Every connection ends on loopback: a name under `.invalid` is only ever told to a proxy."""

import datetime
import ipaddress
import os
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from otari_guardrails.runtime import McpServers, OpenAIJudge
from tests.support.judge_server import BLOCK, Exchange, JudgeServer, says
from tests.support.policies import guard_of

JUDGED = {"stage": "tool_use", "type": "llm_judge", "prompt": "Be kind."}
SCREENED = {"stage": "tool_use", "type": "mcp", "server": "s", "tool": "screen"}
BEHIND_PROXY = "http://judge.invalid"


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)


def decide(server, url):
    return guard_of(JUDGED, judge=server.judge(base_url=url)).tool_use_sync("bash", {})


def mcp_error(url):
    with McpServers({"s": {"url": url}}) as servers:
        return guard_of(SCREENED, mcp=servers).tool_use_sync("bash", {}).errors[0]


class Socks(Exchange):
    """Accepts a SOCKS 5 connection to any name, and then plays that host itself."""

    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\5\0")
        self.server.asked_for = self.rfile.read(self.rfile.read(5)[4] + 2)[:-2]
        self.wfile.write(b"\5\0\0\1\x7f\0\0\1\0\0")
        super().handle()


class NotSocks(Exchange):
    def handle(self):
        self.rfile.read(3)
        self.wfile.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")


@pytest.mark.parametrize("scheme", ["socks5", "socks5h"])
def test_a_socks_proxy_is_used(scheme, monkeypatch):
    with JudgeServer(says(BLOCK)) as proxy:
        proxy.RequestHandlerClass = Socks
        monkeypatch.setenv("ALL_PROXY", proxy.url.replace("http", scheme))
        assert decide(proxy, BEHIND_PROXY).blocked
    assert proxy.asked_for == b"judge.invalid"


def test_a_proxy_that_does_not_speak_socks_is_named(monkeypatch):
    with JudgeServer() as proxy:
        proxy.RequestHandlerClass = NotSocks
        monkeypatch.setenv("ALL_PROXY", proxy.url.replace("http", "socks5"))
        for error in (decide(proxy, BEHIND_PROXY).errors[0], mcp_error(BEHIND_PROXY)):
            assert error.kind == "connection" and "the proxy refused" in error.message


@pytest.mark.parametrize("exempt", ["fd00::/8", "::1,[::1],10.0.0.0/8, .corp.invalid,*.local", "a:b:c,<local>"])
def test_no_proxy_is_taken_in_any_usual_form(exempt, monkeypatch):
    with JudgeServer(says(BLOCK)) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        monkeypatch.setenv("NO_PROXY", exempt)
        assert decide(proxy, BEHIND_PROXY).blocked


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ALL_PROXY", "socks4://me:quince@127.0.0.1:1"),
        ("HTTPS_PROXY", "http://me:quince@127.0.0.1:port"),
        ("SSL_CERT_FILE", "/absent/quince.pem"),
        ("SSL_CERT_FILE", __file__),
    ],
)
def test_an_unfit_environment_is_named_when_the_back_end_is_built(name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    url = "https://judge.invalid"
    for build in (lambda: OpenAIJudge(url, "m"), lambda: McpServers({"s": {"url": url}})):
        with pytest.raises(ValueError, match=name) as caught:
            build()
        assert "quince" not in str(caught.value)


@pytest.fixture
def certificate(tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    pem = serialization.Encoding.PEM
    path = tmp_path / "own.pem"
    path.write_bytes(
        builder.add_extension(names, critical=False).sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return str(path)


@pytest.fixture
def secure(certificate):
    server, context = JudgeServer(says(BLOCK)), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.url = server.url.replace("http", "https")
    with server:
        yield server


def test_an_untrusted_certificate_is_named_and_can_be_trusted(secure, certificate, monkeypatch):
    decision = decide(secure, secure.url)
    assert decision.usage.calls == 1
    for error in (decision.errors[0], mcp_error(secure.url)):
        assert error.kind == "connection" and "not trusted" in error.message and "SSL_CERT_FILE" in error.message
    monkeypatch.setenv("SSL_CERT_FILE", certificate)
    assert decide(secure, secure.url).blocked


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="other systems keep their store elsewhere")
def test_the_system_store_is_trusted(secure, certificate, monkeypatch):
    paths = ssl.get_default_verify_paths()._replace(openssl_cafile=certificate)
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths)
    assert decide(secure, secure.url).blocked


def test_a_refused_connection_is_named():
    with JudgeServer() as server:
        server.shutdown()
        server.socket.close()
        for error in (decide(server, server.url).errors[0], mcp_error(server.url)):
            assert "Connection refused" in error.message
