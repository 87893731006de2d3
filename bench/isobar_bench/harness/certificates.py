"""Makes an authority, and a certificate from it for the loopback address."""

from dataclasses import dataclass
from pathlib import Path
from ssl import SSLContext, create_default_context

from isobar_bench.harness import process
from isobar_bench.harness.daemons import LOOPBACK

NEW_CERTIFICATE = "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256"


@dataclass(frozen=True)
class Certificate:
    authority: Path
    chain: Path
    key: Path

    def client_context(self) -> SSLContext:
        return create_default_context(cafile=self.authority)


def issue(folder: Path) -> Certificate:
    folder.mkdir()
    issued = Certificate(folder / "ca.crt", folder / "tls.crt", folder / "tls.key")
    authority_key = str(folder / "ca.key")

    command = [*NEW_CERTIFICATE.split(), "-subj", "/CN=authority"]
    command += ["-addext", "keyUsage=keyCertSign"]
    process.measure([*command, "-keyout", authority_key, "-out", str(issued.authority)])

    command = [*NEW_CERTIFICATE.split(), "-subj", "/CN=server"]
    command += ["-CA", str(issued.authority), "-CAkey", authority_key]
    command += ["-addext", "basicConstraints=CA:FALSE", "-addext", f"subjectAltName=IP:{LOOPBACK}"]
    process.measure([*command, "-keyout", str(issued.key), "-out", str(issued.chain)])
    return issued
