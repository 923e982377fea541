"""Debian's docker-registry on loopback, with one small image."""

import base64
import json
import platform
import shutil
import socket
import subprocess
import tarfile
from gzip import compress
from pathlib import Path
from urllib.parse import urlsplit

from support.api import HOST, Client
from support.archives import digest, entry, pack
from support.waiting import until

LOGIN = "goose:open-sesame"
HTPASSWD = "goose:$2b$04$KuOMggU7oZJ4x.BaAP9tWu6gKxKy5AcXGcBDD6Wxks6m1rohxk4Ny"
OCI = "application/vnd.oci.image"


def layers():
    """The second changes one file of the first, and removes another."""
    programs = {entry(f"bin/{name}", tarfile.SYMTYPE, "busybox"): b"" for name in ["sh", "cat", "ls"]}
    busybox = Path(shutil.which("busybox")).read_bytes()
    first = {"bin/busybox": busybox, **programs, "notes/kept": b"old\n", "notes/gone": b""}
    return [pack(first), pack({"notes/kept": b"new\n", "notes/.wh.gone": b""})]


class Registry:
    def __init__(self, folder, private=False, **image_config):
        self.image_config = {"Env": ["PATH=/bin", "BIRD=goose"], "Entrypoint": ["/absent"], "User": "0"}
        self.image_config |= image_config
        with socket.create_server((HOST, 0)) as probe:
            self.port = probe.getsockname()[1]
        self.folder, self.image = folder, f"{HOST}:{self.port}/birds/goose:1"
        config = {"version": "0.1", "http": {"addr": f"{HOST}:{self.port}"}}
        config["storage"] = {"filesystem": {"rootdirectory": str(folder / "blobs")}}
        if private:
            (folder / "htpasswd").write_text(HTPASSWD)
            config["auth"] = {"htpasswd": {"realm": "birds", "path": str(folder / "htpasswd")}}
        (folder / "config.yml").write_text(json.dumps(config))

    def __enter__(self):
        log = self.folder / "log"
        with log.open("w") as file:
            command = ["docker-registry", "serve", self.folder / "config.yml"]
            self.process = subprocess.Popen(command, stdout=file, stderr=file)
        try:
            until(lambda: "listening on" in log.read_text(), "the registry listens")
            self._push()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def _call(self, method, path, body=None, kind="application/octet-stream"):
        headers = {
            "Authorization": f"Basic {base64.b64encode(LOGIN.encode()).decode()}",
            "Content-Type": kind,
        }
        reply = Client(self).call(method, path, body, headers)
        assert reply.status in [201, 202], reply
        return reply

    def _blob(self, kind, content):
        place = urlsplit(self._call("POST", "/v2/birds/goose/blobs/uploads/").headers["Location"])
        self._call("PUT", f"{place.path}?{place.query}&digest=sha256:{digest(content)}", content)
        return {"mediaType": f"{OCI}.{kind}", "digest": f"sha256:{digest(content)}", "size": len(content)}

    def _push(self):
        tars = layers()
        config = {
            "os": "linux",
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest(tar)}" for tar in tars]},
            "config": self.image_config,
        }
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{OCI}.manifest.v1+json",
            "config": self._blob("config.v1+json", json.dumps(config).encode()),
            "layers": [self._blob("layer.v1.tar+gzip", compress(tar, 1)) for tar in tars],
        }
        self._call("PUT", "/v2/birds/goose/manifests/1", manifest, manifest["mediaType"])
