"""How judges and MCP servers are reached from this machine: its proxies and the authorities that it trusts.

A check that cannot connect allows, so a mistake here would switch a policy off. What can be known beforehand is raised
when the back end is built, and any other failure is named by its cause.
"""

import ipaddress
import os
import socket
import ssl
from collections.abc import Callable
from functools import partial

import httpx2
from socksio import SOCKSError

# httpx2 lets the SOCKS library's own errors through.
CONNECTION_ERRORS = (httpx2.TransportError, SOCKSError)


def client_maker(url: httpx2.URL, *, needs_tls: bool) -> Callable[..., httpx2.AsyncClient]:
    """Makes clients that have no time limit and follow no redirect. Raises `ValueError` if the environment is unfit."""
    try:
        # Loading the trusted certificates is slow.
        trusted = httpx2.create_ssl_context() if needs_tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    except OSError:
        raise ValueError("SSL_CERT_FILE does not name a readable file of PEM certificates") from None
    # A proxy cannot reach this machine's loopback.
    make = partial(httpx2.AsyncClient, verify=trusted, trust_env=not _is_loopback(url.host), timeout=None)
    try:
        make()
    except (ValueError, httpx2.InvalidURL):
        # The address is not repeated, as it may hold a password.
        raise ValueError(
            "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY (in either case) is not an http, https, socks5 or socks5h address"
        ) from None
    return make


def cause_of(error: BaseException) -> str:
    """Why a connection failed, in words that are neither the server's nor the content's."""
    for link in _chain(error):
        if isinstance(link, ssl.SSLCertVerificationError):
            why = getattr(link, "verify_message", "it could not be verified").rstrip(".")
            return f"its certificate is not trusted ({why}); a private CA goes in the system's store or SSL_CERT_FILE"
        if isinstance(link, httpx2.ProxyError | SOCKSError):
            return "the proxy refused it or gave no valid answer"
        if isinstance(link, socket.gaierror):
            return "the name of the host, or of its proxy, was not found"
        if isinstance(link, ssl.SSLError):
            if reason := getattr(link, "reason", None):
                return f"TLS failed ({reason})"
        elif isinstance(link, OSError) and link.errno:
            return os.strerror(link.errno)
    return type(error).__name__


def is_untrusted(error: BaseException) -> bool:
    return any(isinstance(link, ssl.SSLCertVerificationError) for link in _chain(error))


def _chain(error: BaseException | None) -> list[BaseException]:
    links: list[BaseException] = []
    while error is not None and error not in links:
        links.append(error)
        error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__ or error.__context__
    return links


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified
