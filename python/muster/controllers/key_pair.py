"""A certificate with its key: making one, reading one, and serving TLS with it."""

import ipaddress
import re
import ssl
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

CERTIFICATE_FILE = "tls.crt"
KEY_FILE = "tls.key"
LIFETIME = timedelta(days=365)
CLOCK_SKEW = timedelta(hours=1)

Serve = Callable[[ssl.SSLContext, datetime], None]
"""Serves a certificate from now on, given its context and its expiry."""

_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


@dataclass(frozen=True)
class KeyPair:
    certificate: bytes
    """PEM. Any issuers' certificates follow its own."""
    key: bytes = field(repr=False)
    begins: datetime
    expires: datetime
    hosts: frozenset[str]
    context: ssl.SSLContext = field(compare=False)

    @classmethod
    def make(cls, hosts: Iterable[str], now: datetime, lifetime: timedelta = LIFETIME) -> Self:
        """Self-signed and no authority: trusting it trusts nothing else."""
        key = ec.generate_private_key(ec.SECP256R1())
        serial = x509.random_serial_number()
        # A bundle is searched by subject, and for a while it holds two of these.
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"muster {serial:x}")])
        names = [_general_name(host) for host in sorted(hosts)]
        certificate = (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(subject)
            .public_key(key.public_key())
            .serial_number(serial)
            .not_valid_before(now - CLOCK_SKEW)
            .not_valid_after(now + lifetime)
            .add_extension(x509.SubjectAlternativeName(names), critical=False)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .sign(key, hashes.SHA256())
        )
        pem = serialization.Encoding.PEM
        unencrypted = (serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        return cls.read(certificate.public_bytes(pem), key.private_bytes(pem, *unencrypted))

    @classmethod
    def read(cls, certificate: bytes, key: bytes) -> Self:
        """Raises ValueError unless both are PEM and belong together."""
        try:
            parsed = x509.load_pem_x509_certificate(next(iter(certificates_in(certificate)), b""))
            hosts = frozenset(
                str(name.value)
                for extension in parsed.extensions
                if isinstance(extension.value, x509.SubjectAlternativeName)
                for name in extension.value
            )
        except Exception as error:
            # The library has several errors for a malformed certificate, with no common base.
            raise ValueError(f"{CERTIFICATE_FILE} is not a PEM certificate") from error
        begins, expires = parsed.not_valid_before_utc, parsed.not_valid_after_utc
        pair = cls(
            certificate, key, begins, expires, hosts, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        )
        pair.load_into(pair.context)
        return pair

    def load_into(self, context: ssl.SSLContext) -> None:
        """Raises ValueError."""
        try:
            # The ssl module reads keys only from files. This one is private, and gone at once.
            with tempfile.NamedTemporaryFile() as file:
                file.write(self.certificate + b"\n" + self.key)
                file.flush()
                context.load_cert_chain(file.name, password="")
        except ssl.SSLError as error:
            raise ValueError(f"{KEY_FILE} is not the PEM key of {CERTIFICATE_FILE}") from error
        except OSError as error:
            raise ValueError(f"loading a key takes a writable /tmp or $TMPDIR: {error}") from error

    @property
    def own_certificate(self) -> bytes:
        return certificates_in(self.certificate)[0]

    def is_good_for(self, hosts: set[str]) -> bool:
        return hosts <= self.hosts and datetime.now(UTC) < self.expires

    def is_due(self) -> bool:
        """A third of its life is left, which is months in which to notice that renewal fails."""
        return datetime.now(UTC) >= self.expires - (self.expires - self.begins) / 3


def certificates_in(bundle: bytes) -> list[bytes]:
    return [block + b"\n" for block in _PEM.findall(bundle)]


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
