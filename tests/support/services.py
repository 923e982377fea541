"""Real PostgreSQL, Redis and S3 servers that a test may stop, and start again with their data and port."""

import functools
import glob
import hashlib
import hmac
import http.client
import json
import os
import pwd
import random
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

import pytest

from support.api import HOST, read_reply
from support.waiting import PATIENCE, until

SCRIPTS = Path(__file__).parents[2] / "infra/scripts"
# Below the ports of outgoing connections, one of which could take a stopped server's.
_ports = iter(random.SystemRandom().sample(range(10_000, 32_000), 22_000))


def free_port(address=HOST):
    for port in _ports:
        with suppress(OSError), socket.create_server((address, port)):
            return port
    raise OSError(f"cannot listen on {address}")


def _printed_by(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        pytest.skip(f"{command[0].name} failed: {result.stderr.strip()}")
    return Path(result.stdout.strip())


@functools.cache
def _programs():
    return _printed_by(SCRIPTS / "install-services")


@functools.cache
def _postgres_programs():
    installed = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"))
    initdb = shutil.which("initdb") or (installed and installed[-1])
    return Path(initdb or _printed_by(SCRIPTS / "with-postgres", "which", "initdb")).resolve().parent


class Service:
    stop_signal = signal.SIGTERM
    owner = {}

    def __init__(self, address=HOST):
        self.address, self.port, self.password = address, free_port(address), secrets.token_hex(16)
        self.folder = self.process = None

    def __enter__(self):
        # Not under pytest's folder, which only its owner may enter.
        self.folder = Path(tempfile.mkdtemp(prefix=f"anser-{type(self).__name__.lower()}-"))
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def prepare(self):
        pass

    def start(self):
        with (self.folder / "log").open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            # None of the user's own settings, credentials or proxies.
            variables = {"HOME": str(self.folder), "TMPDIR": str(self.folder)}
            self.process = subprocess.Popen(
                self.command(), cwd=self.folder, env=variables, **streams, **self.owner
            )

        def answers():
            assert self.process.poll() is None, self.log[-3000:]
            with suppress(OSError, http.client.HTTPException):
                return self.is_ready()

        until(answers, f"{type(self).__name__} answers")

    def stop(self):
        if process := self.process:
            self.process = None
            process.send_signal(self.stop_signal)
            try:
                process.wait(PATIENCE)
            finally:
                process.kill()


class Postgres(Service):
    # Its fast shutdown, which does not wait for the clients to leave.
    stop_signal = signal.SIGINT

    @property
    def settings(self):
        return {"database_url": self.url("anser")}

    def url(self, database):
        return f"postgres://anser:{self.password}@{self.address}:{self.port}/{database}"

    def new_database(self):
        """The settings for another empty database."""
        name = f"anser_{secrets.token_hex(8)}"
        self.execute(f"CREATE DATABASE {name}")
        return {"database_url": self.url(name)}

    def execute(self, statement, database="postgres"):
        return self._run("psql", "-XAtq", "--dbname", self.url(database), "--command", statement).strip()

    def __enter__(self):
        super().__enter__()
        self.execute("CREATE DATABASE anser")
        return self

    def prepare(self):
        # PostgreSQL refuses to run as root.
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self.owner = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        (self.folder / "password").write_text(self.password)
        (self.folder / "password").chmod(0o644)
        options = "--no-sync --encoding UTF8 --no-locale --username anser --pwfile password --pgdata data"
        self._run("initdb", *options.split())
        (self.folder / "data/pg_hba.conf").write_text("host all all all scram-sha-256\n")

    def command(self):
        options = "-D data -c unix_socket_directories= -c fsync=off -c max_connections=500"
        return [_postgres_programs() / "postgres", "-h", self.address, "-p", str(self.port), *options.split()]

    def is_ready(self):
        with suppress(AssertionError):
            return self.execute("SELECT 1") == "1"

    def _run(self, program, *arguments):
        command = [_postgres_programs() / program, *arguments]
        result = subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, timeout=PATIENCE, **self.owner
        )
        assert result.returncode == 0, result.stderr
        return result.stdout


class Redis(Service):
    @property
    def settings(self):
        return {"redis_url": f"redis://:{self.password}@{self.address}:{self.port}"}

    def execute(self, *words):
        command = [_programs() / "redis-cli", "-h", self.address, "-p", str(self.port), *words]
        variables = {"REDISCLI_AUTH": self.password}
        result = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=PATIENCE)
        return result.stdout.strip()

    def command(self):
        options = ["--bind", self.address, "--port", str(self.port), "--requirepass", self.password]
        return [_programs() / "redis-server", *options]

    def is_ready(self):
        return self.execute("PING") == "PONG"


class S3(Service):
    """SeaweedFS with the bucket `anser`. Only its S3 ports are on the given address."""

    access_key, region = "anser", "us-east-1"
    # Its graceful stop takes many seconds, and what it has acknowledged is written already.
    stop_signal = signal.SIGKILL

    @property
    def settings(self):
        return {
            "s3_url": "s3://anser",
            "s3_endpoint": f"http://{self.address}:{self.port}",
            "s3_access_key": self.access_key,
            "s3_secret_key": self.password,
        }

    def new_prefix(self):
        """The settings for an empty part of the bucket."""
        return self.settings | {"s3_url": f"s3://anser/{secrets.token_hex(8)}"}

    def new_bucket(self):
        """The settings for another, empty bucket."""
        name = f"anser-{secrets.token_hex(8)}"
        self.call("PUT", f"/{name}").expect()
        return self.settings | {"s3_url": f"s3://{name}"}

    def objects(self, s3_url="s3://anser"):
        """The sizes of the objects under an `s3_url` setting, by their keys below it."""
        bucket, _, prefix = s3_url.removeprefix("s3://").partition("/")
        prefix = prefix and f"{prefix.rstrip('/')}/"
        sizes, query = {}, {"list-type": 2, "prefix": prefix}
        while True:
            reply = self.call("GET", f"/{bucket}", query)
            assert reply.status == 200, reply
            page = ElementTree.fromstring(reply.body)
            for item in page.iterfind("{*}Contents"):
                sizes[item.findtext("{*}Key").removeprefix(prefix)] = int(item.findtext("{*}Size"))
            if page.findtext("{*}IsTruncated") != "true":
                return sizes
            query["continuation-token"] = page.findtext("{*}NextContinuationToken")

    def call(self, method, path, query=None, body=b""):
        path, query = quote(path), urlencode(sorted((query or {}).items()), quote_via=quote)
        with closing(http.client.HTTPConnection(self.address, self.port, timeout=PATIENCE)) as connection:
            connection.request(method, f"{path}?{query}", body, self._signed(method, path, query, body))
            return read_reply(connection)

    def _signed(self, method, path, query, body):
        """The headers of AWS's Signature Version 4."""
        now, digest = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()), hashlib.sha256(body).hexdigest()
        headers = {"host": f"{self.address}:{self.port}", "x-amz-content-sha256": digest, "x-amz-date": now}
        names, scope = ";".join(headers), f"{now[:8]}/{self.region}/s3/aws4_request"
        lines = "".join(f"{name}:{value}\n" for name, value in headers.items())
        request = hashlib.sha256("\n".join([method, path, query, lines, names, digest]).encode()).hexdigest()
        signature = f"AWS4{self.password}".encode()
        for part in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{request}"]:
            signature = hmac.digest(signature, part.encode(), "sha256")
        fields = f"Credential={self.access_key}/{scope}, SignedHeaders={names}, Signature={signature.hex()}"
        return headers | {"authorization": f"AWS4-HMAC-SHA256 {fields}"}

    def prepare(self):
        credentials = {"accessKey": self.access_key, "secretKey": self.password}
        identity = {"name": "anser", "credentials": [credentials], "actions": ["Admin"]}
        (self.folder / "identities.json").write_text(json.dumps({"identities": [identity]}))
        inner = [f"{part}.port{kind}" for part in ["master", "volume", "filer"] for kind in ["", ".grpc"]]
        self._options = {name: free_port() for name in inner} | {
            "dir": self.folder,
            "ip": HOST,
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 1024,
            # Each bucket takes seven.
            "volume.max": 700,
            "volume.minFreeSpace": "100MiB",
            "filer.localSocket": self.folder / "filer.sock",
            "s3.config": "identities.json",
            "s3.ip.bind": self.address,
            "s3.localSocket": self.folder / "s3.sock",
            "s3.port": self.port,
            "s3.port.grpc": free_port(self.address),
            "s3.port.iceberg": 0,
        }

    def command(self):
        return [_programs() / "weed", "server", "-s3", *(f"-{it}={to}" for it, to in self._options.items())]

    def stop(self):
        """These sockets cannot be put elsewhere."""
        if self.process:
            super().stop()
            for part in ["master", "volume", "filer", "s3"]:
                port = self._options[f"{part}.port.grpc"]
                Path(f"/tmp/seaweedfs-{part}-grpc-{port}.sock").unlink(missing_ok=True)

    def is_ready(self):
        """It listens before it can store anything."""
        self.call("PUT", "/anser")
        stored = self.call("PUT", "/anser/ready", body=b"?" * 4096).status == 200
        return stored and self.call("DELETE", "/anser/ready").status == 204
