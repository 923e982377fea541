"""How soon a job prints its first line, and a workspace answers, on each driver."""

import http.client
import os
import subprocess
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from anser_gateway import Client, serve
from harness import CACHE, HOST, BenchError, log_path, run_command, verdict
from measure import ports
from rounds import announced, parse_command, spread

MAX_SANDBOX_MS, MAX_BEYOND_KUBECTL_MS, MAX_WORKSPACE_SECONDS = 300, 1000, 10
PATIENCE_SECONDS = 120
FIRST_LINE = ["echo", "honk"]


def from_tests(name: str) -> str:
    if not (value := os.environ.get(f"ANSER_TEST_{name}")):
        raise BenchError(f"ANSER_TEST_{name} is not set; see tests/README.md")
    return value


def kubectl(*arguments: str) -> list[str]:
    return ["kubectl", "--kubeconfig", from_tests("KUBECONFIG"), *arguments]


def anser(tenant: Client, *arguments: str) -> list[str]:
    variables = [f"ANSER_URL=http://{HOST}:{tenant.port}", f"ANSER_API_KEY={tenant.key}", f"NO_PROXY={HOST}"]
    return ["env", *variables, os.environ["ANSER_BIN"], *arguments]


def run(command: list[str]) -> str:
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    if result.returncode:
        raise BenchError(result.stderr)
    return result.stdout


def ms_to_first_line(command: list[str]) -> float:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        line, took = process.stdout.readline() if process.stdout else "", time.perf_counter() - start
    if line.split() != FIRST_LINE[1:] or process.returncode:
        raise BenchError(f"a job printed {line!r}, and exited with {process.returncode}")
    return took * 1000


def ms_with_kubectl() -> float:
    """The same image as a bare Job. `kubectl logs` is asked again until the pod has started."""
    name, start = f"bench-{uuid.uuid4()}", time.perf_counter()
    run(kubectl("create", "job", name, "--image", from_tests("WORKLOAD_IMAGE"), "--", *FIRST_LINE))
    while not subprocess.run(kubectl("logs", f"job/{name}"), capture_output=True).stdout:
        if time.perf_counter() - start > PATIENCE_SECONDS:
            raise BenchError("kubectl's job printed nothing")
    took = time.perf_counter() - start
    run(kubectl("delete", "job", name, "--cascade=foreground"))
    return took * 1000


def seconds_to_workspace(tenant: Client) -> float:
    """Until JupyterLab has served its page and a command has run over SSH."""
    start = time.perf_counter()
    run(anser(tenant, "workspaces", "create", "lab", "--environment", "built"))
    origin = urlsplit(run(anser(tenant, "workspaces", "open", "lab"))).netloc
    with closing(http.client.HTTPConnection(HOST, tenant.port, timeout=PATIENCE_SECONDS)) as connection:
        connection.request("GET", "/lab", headers={"Host": origin, "Authorization": f"Bearer {tenant.key}"})
        if b"JupyterLab" not in (page := connection.getresponse().read()):
            raise BenchError(f"the workspace answered {page[:300]!r}")
    run(anser(tenant, "ssh", "lab", "--", "true"))
    took = time.perf_counter() - start
    run(anser(tenant, "workspaces", "delete", "lab"))
    return took


@contextmanager
def tenant_on(driver: str, scratch: Path, settings: list[str]) -> Iterator[Client]:
    """With an environment that has been built. Its packages are the base's, so no index is needed."""
    under = ["env", f"ANSER_DRIVER={driver}", *settings]
    with log_path(driver).open("wb") as log, serve(scratch / driver, next(ports), log, under) as gateway:
        (requirements := scratch / "requirements.txt").write_text("--no-index\n")
        run(anser(gateway.tenant, "environments", "create", "built", "-r", str(requirements)))
        yield gateway.tenant


def main() -> bool:
    rounds, _ = parse_command("workloads", __doc__, 1)
    on_cluster = [
        f"KUBECONFIG={from_tests('KUBECONFIG')}",
        f"ANSER_KUBERNETES_IMAGE={from_tests('SERVER_IMAGE')}",
        f"ANSER_DEFAULT_IMAGE={from_tests('WORKLOAD_IMAGE')}",
    ]
    with (
        TemporaryDirectory(dir=CACHE) as scratch,
        tenant_on("sandbox", Path(scratch), [f"ANSER_SANDBOX_PATHS={from_tests('VENV')}"]) as sandbox,
        tenant_on("kubernetes", Path(scratch), on_cluster) as cluster,
    ):
        (project := Path(scratch, "project")).mkdir()
        (project / "train.py").write_text("pass\n" * 1000)
        job = ["run", "--folder", str(project), "--", *FIRST_LINE]
        measures = [
            lambda: ms_to_first_line(anser(sandbox, *job)),
            lambda: ms_to_first_line(anser(cluster, *job)),
            ms_with_kubectl,
            lambda: seconds_to_workspace(sandbox),
            lambda: seconds_to_workspace(cluster),
        ]
        figures = [[measure() for measure in measures] for _ in announced(rounds)]

    in_sandbox, in_pod, by_kubectl, *workspaces = zip(*figures, strict=True)
    beyond = median(in_pod) - median(by_kubectl)
    on_both = f"{spread(in_pod, '.0f')} ms, against kubectl's {spread(by_kubectl, '.0f')} ms"
    met = [
        verdict(median(in_sandbox) < MAX_SANDBOX_MS, f"first line, sandbox: {spread(in_sandbox, '.0f')} ms"),
        verdict(beyond < MAX_BEYOND_KUBECTL_MS, f"first line, cluster: {on_both}"),
    ]
    for driver, seconds in zip(["sandbox", "cluster"], workspaces, strict=True):
        is_quick = median(seconds) < MAX_WORKSPACE_SECONDS
        met.append(verdict(is_quick, f"workspace, {driver}: {spread(seconds, '.1f')} s"))
    return all(met)


if __name__ == "__main__":
    run_command(main)
