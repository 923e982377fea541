"""The gateway's instructions for each request, with telemetry off, by default and exported, by Callgrind."""

import http.client
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from anser_gateway import Gateway, serve
from caps import CLIENTS, MODEL, instructions_per_request
from harness import CACHE, HOST, BenchError, log_path, run_command, verdict
from isolation import install_and_isolate
from load import TIME_LIMIT, Target
from measure import LOAD_CPU, SERVER_CPU, pinned, ports
from model import Model
from rounds import announced, parse_command, spread

FORMS = ["binary", "grpc"]
MAX_EXTRA_PERCENT = 5
# Callgrind slows requests but not the clock, so whatever is done by time weighs far more than it really does.
EXPORT_SECONDS = 5


def get(port: int, path: str) -> http.client.HTTPResponse:
    with closing(http.client.HTTPConnection(HOST, port, timeout=TIME_LIMIT)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        response.read()
        return response


class Monitor:
    """Takes what is pushed over OTLP, and scrapes the metrics."""

    def __init__(self) -> None:
        self.pushes = self.scrapes = 0
        self.metrics_port, self.otlp_port = next(ports), next(ports)

    @property
    def settings(self) -> list[str]:
        return [
            f"ANSER_METRICS_LISTEN={HOST}:{self.metrics_port}",
            f"ANSER_OTLP_ENDPOINT=http://{HOST}:{self.otlp_port}",
            "ANSER_OTLP_PROTOCOL=http",
            f"ANSER_OTLP_INTERVAL={EXPORT_SECONDS}s",
        ]

    @contextmanager
    def collecting(self) -> Iterator[None]:
        monitor = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                self.rfile.read(int(self.headers["Content-Length"]))
                monitor.pushes += 1
                self.send_response_only(200)
                self.send_header("Content-Length", "0")
                self.end_headers()

        with ThreadingHTTPServer((HOST, self.otlp_port), Handler) as server:
            threading.Thread(target=server.serve_forever).start()
            try:
                yield
            finally:
                server.shutdown()

    @contextmanager
    def scraping(self) -> Iterator[None]:
        def scrape() -> None:
            while not ending.wait(EXPORT_SECONDS):
                self.scrapes += get(self.metrics_port, "/metrics").status == 200

        ending, thread = threading.Event(), threading.Thread(target=scrape)
        thread.start()
        try:
            yield
        finally:
            ending.set()
            thread.join()


@dataclass
class Counted:
    gateway: Gateway
    dumps: Path
    targets: dict[str, Target]
    counts: dict[str, list[float]] = field(default_factory=lambda: {form: [] for form in FORMS})

    def count(self, form: str) -> float:
        self.counts[form].append(
            instructions_per_request(self.targets[form], self.gateway.process.pid, self.dumps)
        )
        return self.counts[form][-1]


@contextmanager
def counted(name: str, settings: list[str]) -> Iterator[Counted]:
    with TemporaryDirectory(dir=CACHE) as scratch, log_path(f"instructions-{name}").open("wb") as log:
        under = ["taskset", "-c", str(SERVER_CPU), "env", *settings]
        under += ["valgrind", "--tool=callgrind", f"--callgrind-out-file={scratch}/counts"]
        with serve(Path(scratch, "data"), next(ports), log, under) as gateway:
            tenant, model = gateway.tenant, Model(MODEL)
            # An unknown variable is only a warning, which would leave nothing to compare.
            if ("X-Request-Id" in get(tenant.port, "/v2").headers) == (name == "off"):
                raise BenchError(f"request ids do not follow the telemetry setting on the server '{name}'")
            tenant.deploy(model.dir / "model.onnx", MODEL)
            targets = {it: Target(model, it, tenant.port + (it == "grpc"), tenant.key) for it in FORMS}
            for target in targets.values():
                target.check()
                target.run(CLIENTS, 10 * CLIENTS, TIME_LIMIT)
            yield Counted(gateway, Path(scratch), targets)
            tenant.check_bill(sum(target.answered for target in targets.values()))


def main() -> bool:
    rounds, _ = parse_command("instructions", __doc__, 1)
    install_and_isolate(["anser"], [MODEL])
    monitor = Monitor()
    settings = {"off": ["ANSER_TELEMETRY=false"], "default": [], "exporting": monitor.settings}
    with pinned(LOAD_CPU), monitor.collecting(), ExitStack() as stack:
        servers = {name: stack.enter_context(counted(name, it)) for name, it in settings.items()}
        with monitor.scraping():
            for _ in announced(rounds):
                for form in FORMS:
                    for name, server in servers.items():
                        print(f"  {form:<7}{name:<10}{server.count(form):,.0f}", flush=True)

    print(f"\ninstructions a request; default telemetry must add under {MAX_EXTRA_PERCENT}%")
    met = []
    for form in FORMS:
        off = servers["off"].counts[form]
        print(f"      {form:<7}{'off':<10}{spread(off, ',.0f')}")
        for name in ["default", "exporting"]:
            extra = 100 * (median(servers[name].counts[form]) / median(off) - 1)
            text = f"{form:<7}{name:<10}{spread(servers[name].counts[form], ',.0f')}  {extra:+.1f}%"
            if name == "default":
                met.append(verdict(extra < MAX_EXTRA_PERCENT, text))
            else:
                print(f"      {text}")
    exported = f"metrics were pushed {monitor.pushes} times and scraped {monitor.scrapes}"
    return verdict(monitor.pushes > 0 and monitor.scrapes > 0, exported) and all(met)


if __name__ == "__main__":
    run_command(main)
