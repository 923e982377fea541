"""One measurement: start a server on one core, load it from another, stop it."""

import itertools
import os
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import processes
from anser_gateway import KEY_FILE, STOP_SECONDS, Client, Gateway, temporary
from harness import CACHE, HARNESS, HOST, BenchError, log_path
from load import Result, Target
from model import Model

SERVER_CPU = int(os.environ.get("SERVER_CPU", 0))
LOAD_CPU = int(os.environ.get("LOAD_CPU", 1))
FASTEST_FORM = {
    "anser": "binary",
    "mosec": "raw",
    "triton-ort": "binary",
    "triton": "binary",
    "mlserver": "json",
    "kserve": "grpc",
    "bentoml": "base64",
    "litserve": "base64",
}
PEER_STOP_SECONDS = 2
# Some peers listen before their model has loaded.
MODEL_LOAD_SECONDS = 60

# New ports for every server, so that none meets the sockets of the one before.
ports = itertools.count(8100, 2)


@dataclass(frozen=True)
class Batching:
    """A peer's batching, in place of that in settings.py."""

    size: int
    wait_ms: int | None = None

    def __str__(self) -> str:
        return f"batch {self.size}, wait {self.wait_ms} ms"


def available_peers() -> list[str]:
    needs = {"anser": "ANSER_BIN", "triton-ort": "TRITON_BACKENDS"}
    return [peer for peer in FASTEST_FORM if peer not in needs or os.environ.get(needs[peer])]


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def pinned(cpu: int) -> Iterator[None]:
    """Run this thread, and whatever it starts, on one core."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {cpu})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@contextmanager
def pinned_gateway(name: str) -> Iterator[Gateway]:
    """Anser with nothing deployed on the server's core, and the caller on the other."""
    with pinned(SERVER_CPU), temporary(name, next(ports)) as (gateway, _), pinned(LOAD_CPU):
        yield gateway


@contextmanager
def running(
    peer: str, model: str, port: int, batching: Batching | None, log: Path
) -> Iterator[Client | None]:
    """Run a peer; for Anser, yield the tenant that pays for the load."""
    env, is_anser = dict(os.environ), peer.startswith("anser")
    if batching:
        env["MAX_BATCH"] = str(batching.size)
        if batching.wait_ms is not None:
            env["MAX_WAIT_MS"] = str(batching.wait_ms)
    command = ["taskset", "-c", str(SERVER_CPU), str(HARNESS / "run-peer"), peer, model, str(port)]
    key_file = CACHE / "run" / f"{peer}-{port}" / KEY_FILE
    key_file.unlink(missing_ok=True)
    with log.open("wb") as output:
        server = subprocess.Popen(command, env=env, stdout=output, stderr=output, start_new_session=True)
    try:
        if is_anser:
            processes.wait_until(key_file.exists, server)
            yield Client(port, key_file.read_text())
        else:
            processes.wait_until(lambda: listening(port), server)
            yield None
    finally:
        processes.stop(server, STOP_SECONDS if is_anser else PEER_STOP_SECONDS)


@contextmanager
def targets(
    peer: str, model: str, forms: Sequence[str], label: str, batching: Batching | None = None
) -> Iterator[list[Target]]:
    """A fresh server that answers correctly in each form. Anser's bill is checked at the end."""
    port = next(ports)
    log = log_path(f"{peer}-{model}-{label}-{port}")
    try:
        with pinned(LOAD_CPU), running(peer, model, port, batching, log) as tenant:
            key = tenant.key if tenant else None
            ready = [Target(Model(model), form, port + 1 if form == "grpc" else port, key) for form in forms]
            for target in ready:
                # Anser gets no second try: `deploy` promises that the endpoint answers.
                target.check(wait=0 if tenant else MODEL_LOAD_SECONDS)
            yield ready
            if tenant:
                tenant.check_bill(sum(target.answered for target in ready))
    except BenchError as error:
        raise BenchError(f"{peer} {model} {label}: {error} (see {log})") from error


def measure(peer: str, model: str, forms: Sequence[str], clients: int, seconds: float) -> dict[str, Result]:
    """Results by request form. Raises BenchError on a failed request, a wrong answer or a wrong bill."""
    # With one client every peer does best unbatched. Anser reads no such setting.
    batching = Batching(1) if clients == 1 and "MAX_BATCH" not in os.environ else None
    with targets(peer, model, forms, f"c{clients}", batching) as ready:
        return {target.form: target.measure(clients, seconds) for target in ready}
