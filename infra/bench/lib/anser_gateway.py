"""Run Anser as a paying tenant meets it: a key, a prepaid plan and a price on every request."""

import http.client
import json
import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import processes
from harness import CACHE, HOST, BenchError, log_path

# `run-peer anser` writes the tenant's key to this file in its working folder once the endpoint answers.
KEY_FILE = "api.key"
# Usage is at most two seconds behind.
USAGE_LAG_SECONDS = 2.2
STOP_SECONDS = 10
DEPLOY_SECONDS = 600
PLAN = {"name": "bench", "payment": "prepaid", "prices": [{"meter": "requests", "unit_price": "0.0001"}]}


@dataclass(frozen=True)
class Client:
    port: int
    key: str
    timeout: float = 30

    def call(self, method: str, path: str, body: object = None) -> Any:
        headers = {"authorization": f"Bearer {self.key}", "content-type": "application/json"}
        payload = body if body is None or isinstance(body, bytes) else json.dumps(body)
        try:
            with closing(http.client.HTTPConnection(HOST, self.port, timeout=self.timeout)) as connection:
                connection.request(method, path, payload, headers)
                response = connection.getresponse()
                reply = response.read()
        except (OSError, http.client.HTTPException) as error:
            raise BenchError(f"{method} {path}: {error!r}") from error
        if response.status // 100 != 2:
            raise BenchError(f"{method} {path}: HTTP {response.status}: {reply[:300]!r}")
        return json.loads(reply) if reply else None

    def deploy(self, model: Path, name: str, *options: str) -> float:
        """Run `anser deploy`; return its wall time in seconds."""
        command = [os.environ["ANSER_BIN"], "deploy", str(model), "--name", name, *options]
        env = os.environ | {"ANSER_URL": f"http://{HOST}:{self.port}", "ANSER_API_KEY": self.key}
        env |= {"NO_PROXY": HOST, "no_proxy": HOST}
        start = time.perf_counter()
        try:
            result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=DEPLOY_SECONDS)
        except subprocess.TimeoutExpired as error:
            raise BenchError(f"deploying {name} took over {DEPLOY_SECONDS} s") from error
        if result.returncode:
            raise BenchError(f"deploying {name} failed: {result.stderr.strip()}")
        return time.perf_counter() - start

    def billed(self) -> Decimal:
        """The requests on the bill. Reading once, after the lag, also catches billing too much."""
        time.sleep(USAGE_LAG_SECONDS)
        items = self.call("GET", "/api/v1/usage")["items"]
        return sum((Decimal(item["quantity"]) for item in items if item["meter"] == "requests"), Decimal())

    def check_bill(self, answered: int) -> None:
        """Prove that metering was on."""
        if (billed := self.billed()) != answered:
            raise BenchError(f"{answered} requests were answered but {billed} were billed")


@dataclass(frozen=True)
class Gateway:
    process: subprocess.Popen[bytes]
    operator: Client
    tenant: Client


def healthy(port: int) -> bool:
    try:
        with closing(http.client.HTTPConnection(HOST, port, timeout=5)) as connection:
            connection.request("GET", "/healthz")
            return connection.getresponse().status == 200
    except OSError:
        return False


def prepaid_tenant(
    operator: Client, name: str, rate_limit: int | None = None, plan: str | None = None
) -> Client:
    request = {"name": name, "plan": plan or PLAN["name"], "limits": {"requests_per_second": rate_limit}}
    tenant = operator.call("POST", "/api/v1/operator/tenants", request)
    operator.call("POST", f"/api/v1/operator/tenants/{name}/credits", {"amount": "100000.00"})
    return Client(operator.port, tenant["api_key"])


@contextmanager
def serve(
    data_dir: Path, port: int, log: IO[bytes] | None = None, under: Sequence[str] = ()
) -> Iterator[Gateway]:
    """A new installation with default settings and one tenant, perhaps `under` another program."""
    command = [os.environ["ANSER_BIN"], "serve", "--data-dir", str(data_dir), "--listen", f"{HOST}:{port}"]
    process = subprocess.Popen([*under, *command], stdout=log, stderr=log)
    try:
        processes.wait_until(lambda: healthy(port), process)
        operator = Client(port, (data_dir / "operator.key").read_text().strip())
        operator.call("POST", "/api/v1/operator/plans", PLAN)
        yield Gateway(process, operator, prepaid_tenant(operator, "bench"))
    finally:
        processes.stop(process, STOP_SECONDS)


@contextmanager
def temporary(name: str, port: int) -> Iterator[tuple[Gateway, Path]]:
    """A new installation and a scratch folder, of which only the log is kept."""
    log = log_path(name)
    try:
        # In the cache, because the system's temporary folder may be held in memory.
        with TemporaryDirectory(dir=CACHE) as scratch, log.open("wb") as output:
            with serve(Path(scratch, "data"), port, output) as gateway:
                yield gateway, Path(scratch)
    except BenchError as error:
        raise BenchError(f"{error} (see {log})") from error
