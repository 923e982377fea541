"""The contract: real JupyterLab, OpenSSH and TigerVNC through the gateway, and what a workspace keeps."""

import socket
import struct
import subprocess
from contextlib import suppress
from datetime import datetime

import pytest

from support import archives
from support.api import HOST, Client
from support.notebook import Notebook
from support.waiting import PATIENCE, until
from support.workloads import MIB, Workload, new_volume, new_workspace

# Two of these fit on a node with two cores.
ROOMY = {"cpu": 0.75, "memory_bytes": 1024 * MIB}
UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket"}
UPGRADE |= {"Sec-WebSocket-Version": "13", "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ=="}
MIRROR = b"""#!/usr/bin/python3
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"{self.path} {self.headers}".encode())

    do_POST = do_GET

ThreadingHTTPServer(("127.0.0.1", 8888), Mirror).serve_forever()
"""


@pytest.fixture(scope="module")
def lab(cloud):
    return new_workspace(cloud.tenant(), "lab", **ROOMY)


def without_jupyter(tenant, name, **options):
    """A notebook that answers with the request's headers stands in for it."""
    volumes = new_volume(tenant, "programs", {"jupyter-lab": MIRROR})
    variables = {"PATH": "/volumes/programs:/usr/sbin:/usr/bin:/bin"}
    return new_workspace(tenant, name, volumes=volumes, variables=variables, **options)


def test_jupyterlab_runs_a_cell(lab):
    notebook = Notebook(lab)

    assert "JupyterLab" in notebook.call("GET", "/lab").text
    assert notebook.evaluate("6 * 7") == "42"


def test_ssh_runs_a_command_and_scp_copies_both_ways(cli, lab):
    anser, content = cli.acting_as(lab.tenant), bytes(range(256)) * 8192
    anser = anser.with_variables(PATH=f"{anser.executable.parent}:{anser.environment['PATH']}")
    anser.write(".", {"sent": content, "ssh-config": anser.ok("workspaces", "ssh-config", "lab").encode()})

    for ends in [["sent", "lab.anser:copy"], ["lab.anser:copy", "back"]]:
        command = ["scp", "-F", "ssh-config", "-o", "BatchMode=yes", *ends]
        subprocess.run(command, env=anser.environment, cwd=anser.folder, check=True, timeout=PATIENCE)

    assert (anser.folder / "back").read_bytes() == content
    assert archives.digest(content) in anser.ok("ssh", "lab", "--", "sha256sum", "copy")
    assert anser.run("ssh", "lab", "--", "exit", "9").returncode == 9


def test_a_vnc_client_gets_a_frame(cli, lab):
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]

    def connect():
        with suppress(ConnectionRefusedError):
            return socket.create_connection((HOST, port), PATIENCE)

    with (
        cli.acting_as(lab.tenant).started("workspaces", "vnc", "lab", "--listen", f"{HOST}:{port}"),
        until(connect, "the tunnel listens") as viewer,
        viewer.makefile("rb") as screen,
    ):
        # RFC 6143: the version, no security, a shared session, and then the screen's top left corner.
        assert screen.read(12) == b"RFB 003.008\n"
        viewer.sendall(b"RFB 003.008\n")
        assert 1 in screen.read(screen.read(1)[0])
        viewer.sendall(b"\1")
        assert screen.read(4) == bytes(4)
        viewer.sendall(b"\1")
        width, height, bits, name_length = struct.unpack(">HHB15xI", screen.read(24))
        screen.read(name_length)
        viewer.sendall(struct.pack(">BBHHHH", 3, 0, 0, 0, 64, 64))
        kind, _, _, _, columns, rows, encoding = struct.unpack(">BxHHHHHi", screen.read(16))

        assert width >= 640 and height >= 480 and (kind, encoding) == (0, 0)
        assert len(screen.read(size := columns * rows * bits // 8)) == size > 0


def test_another_tenant_finds_none_of_the_three(anser, user, lab):
    assert Notebook(lab).call("GET", "/api/status", client=user).status == 404
    user.post("workspaces/lab/tickets").problem(404, "not_found")
    for service in ["ssh", "vnc"]:
        user.get(f"workspaces/lab/tunnels/{service}", UPGRADE).problem(404, "not_found")
    assert "lab" in anser.fails("ssh", "lab", "--", "true")


def test_a_ticket_works_once_and_the_notebook_sees_no_credential(cloud, user, lab):
    notebook, browser = Notebook(without_jupyter(user, "mirror")), Client(cloud)
    key = user.new_key("browser")
    link = key.post("workspaces/mirror/tickets").expect(201)["url"]
    enter = link[link.index("/.anser/") :]
    assert notebook.call("GET", "/", client=browser).status == 401

    entered = notebook.call("GET", enter, client=browser)

    assert entered.status == 303 and notebook.call("GET", enter, client=browser).status == 401
    cookie, *attributes = entered.headers["Set-Cookie"].split("; ")
    assert "HttpOnly" in attributes and not any(it.lower().startswith("domain") for it in attributes)

    def browse(method, at=notebook, **headers):
        return at.call(method, "/", client=browser, Cookie=f"theme=dark; {cookie}", **headers)

    seen = browse("GET").text + notebook.call("GET", "/").text
    assert "theme=dark" in seen
    assert not [it for it in [cookie.partition("=")[2], user.key, key.key, "Bearer"] if it in seen]
    assert browse("POST", Origin=f"http://{notebook.host['Host']}").status == 200
    assert browse("POST", Origin=cloud.url).status == 403
    assert browse("GET", Origin=cloud.url, **UPGRADE).status == 403
    assert browse("GET", at=Notebook(lab)).status in [401, 404]
    browser.get("whoami", {"Cookie": cookie}).expect(401)
    assert notebook.call("GET", "/", client=user.new_key(role="viewer")).status == 403
    user.delete("keys/browser").expect(204)
    assert browse("GET").status == 401


def test_a_workspace_outlives_the_gateway_and_keeps_its_home_until_it_is_deleted(cloud, cli, user):
    workspace = without_jupyter(user, "w")
    cli.acting_as(user).ok("ssh", "w", "--", "echo kept >note; touch /tmp/fleeting")
    user.delete("workspaces/w").problem(409, "in_use")

    cloud.kill()
    cloud.start()

    anser = cli.acting_as(user)
    assert "fleeting" in anser.ok("ssh", "w", "--", "ls /tmp")
    anser.ok("workspaces", "stop", "w")
    workspace.reaches("stopped")
    user.delete("volumes/programs").problem(409, "in_use")
    anser.ok("workspaces", "start", "w")
    workspace.reaches("running")
    assert anser.ok("ssh", "w", "--", "cat note && ! [ -e /tmp/fleeting ]") == "kept\n"
    anser.ok("workspaces", "delete", "w")
    anser.ok(
        "workspaces", "create", "w", "--cpu", "0.75", "--home", "64Mi", "--env", "PATH=/usr/sbin:/usr/bin"
    )
    assert Workload(user, "workspaces", "w")["state"] == "running"
    assert "note" not in anser.ok("ssh", "w", "--", "ls")


def test_case_29_a_busy_terminal_keeps_a_workspace_and_a_resumed_one_has_a_fresh_window(user):
    idle = 4
    workspace = new_workspace(user, "w", idle=idle, volumes=new_volume(user, "v"), **ROOMY)
    notebook = Notebook(workspace)
    assert notebook.evaluate("1") == "1"

    notebook.type_in_terminal(f"for n in $(seq {3 * idle}); do echo $n; sleep 1; done; touch /volumes/v/done")

    assert workspace.ends() == ("stopped", "idle")
    assert archives.unpack(user.get("volumes/v/files")) == {"done": b""}
    workspace.do("start")
    workspace.reaches("running")
    assert workspace.ends() == ("stopped", "idle")
    began, ended = (datetime.fromisoformat(workspace[field]) for field in ["started_at", "ended_at"])
    assert (ended - began).total_seconds() >= idle
