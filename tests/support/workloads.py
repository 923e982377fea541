"""Jobs and workspaces, as their tenant sees them."""

from decimal import Decimal

import pytest

from support import archives
from support.waiting import until

MIB = 1 << 20
SMALL = {"cpu": 0.25, "memory_bytes": 128 * MIB, "scratch_bytes": 64 * MIB}
SMALL_FLAGS = ["--cpu", "0.25", "--memory", "128Mi", "--scratch", "64Mi"]
# A script that runs until it is stopped, and says when that is asked for.
HOLD = "trap 'echo terminated; exit 0' TERM; echo ready; sleep 600 & wait"
# Python for each node of a job: it calls every node by name, at an address that is not loopback.
GREET_ALL = """
import os, socket, time
rank, count = os.environ["NODE_RANK"], int(os.environ["NNODES"])
own = socket.gethostbyname(socket.gethostname())
assert not own.startswith("127.")
server = socket.create_server((own, int(os.environ["MASTER_PORT"])))
for other in range(count):
    while (call := socket.socket()).connect_ex((f"node-{other}", server.getsockname()[1])):
        time.sleep(0.05)
    call.sendall(rank.encode())
print("heard from", sorted(int(server.accept()[0].recv(9)) for _ in range(count)))
"""
ENDED = ["succeeded", "failed", "cancelled", "stopped"]
JOB_FIELDS = {"name", "archive", "time_limit_seconds", "retries", "priority", "preemptible"}
JOB_FIELDS |= {"nodes", "checkpoint_bytes", "metric_patterns"}


class Workload:
    def __init__(self, tenant, kind, name):
        self.tenant, self.name, self.path = tenant, name, f"{kind}/{name}"

    def show(self):
        return self.tenant.get(self.path).expect()

    def __getitem__(self, field):
        return self.show()[field]

    @property
    def log(self):
        reply = self.tenant.get(f"{self.path}/logs")
        assert reply.status == 200, reply
        return reply.text

    def do(self, verb):
        return self.tenant.post(f"{self.path}/{verb}").expect()

    def reaches(self, *states):
        until(lambda: self["state"] in [*states, *ENDED], f"{self.path} is {' or '.join(states)}")
        assert (found := self.show())["state"] in states, (found, self.log[-2000:])
        return found

    def says(self, words):
        until(lambda: words in self.log or self["state"] in ENDED, f"{self.path} says {words}")
        assert words in self.log, self.show()
        return self

    def holds(self):
        """Wait until HOLD has set its trap."""
        self.says("ready").reaches("running")
        return self

    def waits(self):
        """Check that it stays in the queue, and return what it waits for."""
        # That is the reason until the scheduler has given one.
        until(lambda: self["reason"] != "waiting for its turn", f"{self.path} has been considered")
        assert (found := self.show())["state"] == "queued", found
        return found["reason"]

    def ends(self):
        found = self.reaches(*ENDED)
        return found["state"], found["cause"]

    def printed(self):
        """Check that it succeeds, and return its log."""
        self.reaches("succeeded")
        return self.log

    def output(self):
        return archives.unpack(self.tenant.get(f"{self.path}/output"))


def job_body(script, **options):
    """Options are the fields of a job and of its setup alike."""
    fields = {name: options.pop(name) for name in JOB_FIELDS & options.keys()}
    return {"command": ["sh", "-c", script], "setup": SMALL | options, **fields}


def submit(tenant, script, **options):
    return Workload(tenant, "jobs", tenant.post("jobs", job_body(script, **options)).expect(201)["name"])


def workspace_body(name, idle=0, **setup):
    return {"name": name, "setup": SMALL | setup, "home_bytes": 64 * MIB, "idle_timeout_seconds": idle}


def new_workspace(tenant, name, **options):
    tenant.post("workspaces", workspace_body(name, **options)).expect(201)
    workspace = Workload(tenant, "workspaces", name)
    workspace.reaches("running")
    return workspace


def new_volume(tenant, name, files=None):
    """Returns the value of `volumes` that mounts it."""
    tenant.post("volumes", {"name": name, "size_bytes": 32 * MIB}).expect(201)
    if files:
        tenant.put(f"volumes/{name}/files", archives.pack(files)).expect(204)
    return [{"volume": name}]


def check_bill(tenant, meter, unit_seconds):
    """Check that a meter of hours comes to this many seconds, and stays there."""

    def found():
        lines = tenant.get("usage").expect()["items"]
        return float(sum(Decimal(line["quantity"]) for line in lines if line["meter"] == meter) * 3600)

    until(lambda: found() > unit_seconds - 0.01, f"{meter} has counted {unit_seconds} s")
    tenant.server.settle()
    assert found() == pytest.approx(unit_seconds, abs=0.01)
    assert tenant.server.differences() == []
