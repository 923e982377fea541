"""The outbound rule. The server and all that its job dials are in namespaces that have no route out."""

import socket
from contextlib import ExitStack

import pytest

from support.api import HOST
from support.cli import Cli
from support.drivers import Sandbox, needs_root
from support.networks import ip, own_network
from support.workloads import submit

PORT = 8080
REMOTE = {"public": "44.0.0.2", "private": "10.9.0.2", "allowed": "10.8.0.2", "link-local": "169.254.7.2"}
# slirp4netns would take the last of these to the host's loopback.
LOCAL = {"host": "44.0.0.1", "host in an allowed range": "10.8.0.1", "loopback": HOST, "gateway": "10.0.2.2"}
DIAL = f"""
import socket
from concurrent.futures import ThreadPoolExecutor

def dial(name, address):
    try:
        socket.create_connection((address, {PORT}), 3)
        return name
    except OSError:
        return ""

places = {REMOTE | LOCAL}
print(*ThreadPoolExecutor(len(places)).map(dial, places, places.values()))
"""


@pytest.fixture
def world():
    """This thread is then on a host that can reach every remote address, and listens on all of its own."""
    with own_network(), ExitStack() as listeners:
        with own_network() as host:
            ip(f"link add remote type veth peer name uplink netns {host}", "link set remote up")
            ip(*(f"address add {address}/24 dev remote" for address in REMOTE.values()))
            listeners.enter_context(socket.create_server(("", PORT)))
        ip(f"address add {LOCAL['host']}/24 dev uplink", "link set uplink up")
        ip(f"address add {LOCAL['host in an allowed range']}/32 dev uplink")
        ip(f"route add default via {REMOTE['public']}")
        listeners.enter_context(socket.create_server(("", PORT)))
        for address in [*REMOTE.values(), LOCAL["host"], HOST]:
            socket.create_connection((address, PORT), 10).close()
        yield


@needs_root
@pytest.mark.parametrize(
    ("rule", "reached"),
    [(None, ["public", "allowed"]), ("allowed", ["allowed"]), ("none", [])],
    ids=["default", "allowed", "none"],
)
def test_a_job_reaches_only_what_the_rule_allows(world, executable, tmp_path, rule, reached):
    with Sandbox(Cli(executable, tmp_path), workload_outbound=rule, outbound_allow="10.8.0.0/24") as server:
        job = submit(server.tenant(), 'python3 -c "$DIAL"', variables={"DIAL": DIAL})

        assert job.printed().split() == reached
