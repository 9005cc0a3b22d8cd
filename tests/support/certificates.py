"""Certificates for tests, made with the openssl command."""

import ssl
import subprocess
import time
from pathlib import Path

from tests.support.processes import Word

NEW_KEY = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")


class Authority:
    def __init__(self, folder: Path, name: str) -> None:
        self.folder = folder
        self.certificate, self.key = self.make(name)

    def make(self, name: str, *flags: Word) -> tuple[Path, Path]:
        certificate, key = self.folder / f"{name}.pem", self.folder / f"{name}.key"
        command = ["openssl", "req", "-x509", *NEW_KEY, "-subj", f"/CN={name}", "-days", "2"]
        command += map(str, ["-keyout", key, "-out", certificate, *flags])
        subprocess.run(command, check=True, capture_output=True)
        return certificate, key

    def issue(self, name: str) -> tuple[Path, Path]:
        """For a client, or a server on 127.0.0.1."""
        return self.make(
            *(name, "-CA", self.certificate, "-CAkey", self.key),
            *("-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"),
        )

    def expire(self, name: str) -> None:
        """Issues it again, for no time at all."""
        certificate, _ = self.make(name, "-addext", "subjectAltName=IP:127.0.0.1")
        command: list[Word] = ["openssl", "x509", "-in", certificate, "-days", "0"]
        command += "-CA", self.certificate, "-CAkey", self.key
        certificate.write_bytes(subprocess.check_output(list(map(str, command))))
        # Its last second is the one in which it was signed.
        time.sleep(1.1)

    def context(self, client: tuple[Path, Path] | None = None) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.certificate)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if client:
            context.load_cert_chain(*client)
        return context
