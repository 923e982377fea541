"""A private certificate authority, and a server whose clients trust only that."""

import http.client
import itertools
import shutil
import socket
import ssl
import subprocess
from dataclasses import dataclass

import pytest

from support.api import HOST, Client
from support.server import Server
from support.tenant import Tenant
from support.waiting import PATIENCE

KEY_KINDS = {"ec": ["ec", "-pkeyopt", "ec_paramgen_curve:P-256"], "rsa": ["rsa:2048"]}
AUTHORITY = ["basicConstraints=critical,CA:true", "keyUsage=critical,keyCertSign"]
LEAF = ["basicConstraints=CA:false", f"subjectAltName=IP:{HOST}", "extendedKeyUsage=serverAuth"]


@dataclass
class Pair:
    name: str
    cert: bytes
    key: bytes

    def write(self, folder):
        """Returns the settings that name the files."""
        folder.mkdir(exist_ok=True)
        (folder / "tls.crt").write_bytes(self.cert)
        (folder / "tls.key").write_bytes(self.key)
        return files_in(folder)


def files_in(folder):
    return {"tls_cert": folder / "tls.crt", "tls_key": folder / "tls.key"}


class Authority:
    """It signs through an intermediate, so a server must send its whole chain."""

    def __init__(self, folder):
        if not shutil.which("openssl"):
            pytest.skip("needs openssl")
        self.folder, self.file, self._numbers = folder, folder / "root.crt", itertools.count(1)
        self._make("root", AUTHORITY)
        self._intermediate = self._make("intermediate", AUTHORITY, signer="root")

    def _make(self, name, extensions, signer=None, kind="ec"):
        command = ["openssl", "req", "-x509", "-config", "/dev/null", "-newkey", *KEY_KINDS[kind], "-nodes"]
        command += ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.crt"]
        command += [word for extension in extensions for word in ["-addext", extension]]
        command += ["-CA", f"{signer}.crt", "-CAkey", f"{signer}.key"] if signer else []
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True, timeout=PATIENCE)
        return Pair(name, *((self.folder / f"{name}.{end}").read_bytes() for end in ["crt", "key"]))

    def issue(self, kind="ec"):
        leaf = self._make(f"server-{next(self._numbers)}", LEAF, "intermediate", kind)
        return Pair(leaf.name, leaf.cert + self._intermediate.cert, leaf.key)

    def context(self):
        return ssl.create_default_context(cafile=self.file)


class OverTls:
    def connect(self):
        context = self.server.authority.context()
        return http.client.HTTPSConnection(HOST, self.server.port, timeout=PATIENCE, context=context)


class TlsClient(OverTls, Client):
    pass


class TlsTenant(OverTls, Tenant):
    pass


class TlsServer(Server):
    def __init__(self, cli, authority, **settings):
        super().__init__(cli, **settings)
        self.authority = authority

    @property
    def url(self):
        return f"https://{HOST}:{self.port}"

    def _port_after(self, words):
        return super()._port_after(words.replace("http://", "https://"))

    def start(self):
        super().start()
        self.operator = TlsClient(self, self.operator.key)

    def tenant(self, *arguments, **limits):
        plain = super().tenant(*arguments, **limits)
        return TlsTenant(self, plain.name, plain.key)

    def names_served(self):
        """The common names in the certificates that new connections get, on the two ports."""
        names = set()
        for port, protocol in [(self.port, "http/1.1"), (self.grpc_port, "h2")]:
            context = self.authority.context()
            context.set_alpn_protocols([protocol])
            with socket.create_connection((HOST, port), PATIENCE) as plain:
                with context.wrap_socket(plain, server_hostname=HOST) as connection:
                    names |= {name for ((_, name),) in connection.getpeercert()["subject"]}
        return names
