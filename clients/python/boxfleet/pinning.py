"""Trust in a scheduler's own certificate, by the hash of its key that each token carries."""

import hashlib
import ssl

import httpx

from boxfleet.errors import Denied

_VERSION_TAG = 0xA0
_FIELDS_BEFORE_KEY = 5  # of a certificate: serial, algorithm, issuer, validity and subject


def pinned_context(url: httpx.URL, pin: str, proxy: httpx.Proxy | None) -> ssl.SSLContext:
    """Trusts only the server's own certificate, once its key is seen to be the token's. Blocks."""
    certificate = _fetch_certificate(url, proxy)
    if hashlib.sha256(_public_key(certificate)).hexdigest() != pin:
        raise Denied(f"the certificate of {url} does not match the one that the token pins")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.load_verify_locations(cadata=certificate)
    return context


def _fetch_certificate(url: httpx.URL, proxy: httpx.Proxy | None) -> bytes:
    """The server is not trusted yet, so this request carries no token."""
    transport = httpx.HTTPTransport(verify=False, proxy=proxy)
    with (
        httpx.Client(base_url=url, transport=transport, timeout=15) as client,
        client.stream("GET", "/healthz") as response,
    ):
        tls = response.extensions["network_stream"].get_extra_info("ssl_object")
        return bytes(tls.getpeercert(True))


def _element(der: bytes, at: int) -> tuple[int, int]:
    """Where the contents of the DER element at `at` start and end."""
    start, length = at + 2, der[at + 1]
    if length >= 0x80:
        start += length - 0x80
        length = int.from_bytes(der[at + 2 : start])
    return start, start + length


def _public_key(certificate: bytes) -> bytes:
    at = _element(certificate, _element(certificate, 0)[0])[0]
    for _ in range(_FIELDS_BEFORE_KEY + (certificate[at] == _VERSION_TAG)):
        at = _element(certificate, at)[1]
    return certificate[at : _element(certificate, at)[1]]
