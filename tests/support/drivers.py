"""A server on each driver. It has one GPU, gives workloads no network, and leaves nothing running."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import uuid
from contextlib import closing, suppress
from pathlib import Path

import pytest

from support import procfs, wheel
from support.api import HOST
from support.hosts import Host, add_image
from support.server import Server
from support.variables import variable
from support.waiting import PATIENCE, until

DRIVERS = {
    "sandbox": "sandbox",
    "kubernetes": pytest.param("kubernetes", marks=pytest.mark.kubernetes),
    "libvirt": pytest.param("libvirt", marks=pytest.mark.libvirt),
}
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, for cgroups, disks and namespaces")


def only_on(driver):
    return pytest.mark.parametrize("driver", [DRIVERS[driver]], indirect=True)


class DriverServer(Server):
    def __init__(self, cli, **settings):
        common = {"workload_outbound": "none", "outbound_allow": HOST, "stop_grace": "2s"}
        super().__init__(cli, **common | settings)
        self.tenants = []

    def __exit__(self, *_):
        try:
            if self not in Server.running:
                self.start()
            for tenant in self.tenants:
                self.delete_code_endpoints(tenant)
            self.stop_workloads()
            until(lambda: not self.leftovers(), "the workloads have left nothing behind")
        finally:
            try:
                super().__exit__()
            finally:
                self.remove_the_rest()

    def tenant(self, *arguments, **limits):
        self.tenants.append(tenant := super().tenant(*arguments, **limits))
        return tenant

    def delete_code_endpoints(self, tenant):
        """Their replicas are sandboxes or pods, as workloads are."""
        # The test may have suspended or removed the tenant.
        reply = tenant.get("endpoints?limit=1000")
        for endpoint in reply.expect()["items"] if reply.status == 200 else []:
            if endpoint["engine"] not in ["onnx", "xgboost"]:
                tenant.delete(f"endpoints/{endpoint['name']}").expect(204)

    def stop_workloads(self, tenant=None):
        def active():
            workloads = self.operator.items("operator/workloads")
            return [it for it in workloads if tenant is None or it["tenant"] == tenant.name]

        for workload in active():
            # It may just have ended by itself.
            self.operator.post(f"operator/workloads/{workload['id']}/stop")
        until(lambda: not active(), "the workloads have ended")


class Sandbox(DriverServer):
    def __init__(self, cli, **settings):
        if not shutil.which("bwrap"):
            pytest.skip("needs bubblewrap")
        self.wheels = wheel.write(cli.folder / "wheels")
        (card := cli.folder / "card").touch()
        own = {
            "sandbox_cpu": 64,
            "sandbox_memory": "64GiB",
            "sandbox_paths": f"{variable('ANSER_TEST_VENV')},{self.wheels}",
            "gpus": f"pretend={card}",
            "onnxruntime_gpu_library": settings.get("onnxruntime_library") or cli.ok("runtime").strip(),
        }
        super().__init__(cli, **own | settings)
        self.runs = self.data / "sandbox/runs"

    def keepers(self):
        return [pid for pid in procfs.pids() if f" keep sandbox {self.runs}/" in procfs.command_line(pid)]

    def commands_run(self):
        below = (pid for keeper in self.keepers() for pid in procfs.descendants(keeper))
        return any(procfs.command_line(pid).startswith("sh -c ") for pid in below)

    def leftovers(self):
        disks = [it for it in procfs.mounts_and_loop_files() if str(self.runs) in it]
        return [*self.runs.glob("*"), *self.keepers(), *disks]

    def lose_workloads(self):
        for pid in [pid for keeper in self.keepers() for pid in [keeper, *procfs.descendants(keeper)]]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    remove_the_rest = lose_workloads


class Kubernetes(DriverServer):
    wheels = Path("/usr/share/test-wheels")

    def __init__(self, cli, **settings):
        self.kubeconfig = str(Path(variable("ANSER_TEST_KUBECONFIG")).resolve())
        if not shutil.which("kubectl"):
            pytest.skip("needs kubectl")
        own = {
            "driver": "kubernetes",
            "kubernetes_image": variable("ANSER_TEST_SERVER_IMAGE"),
            "default_image": variable("ANSER_TEST_WORKLOAD_IMAGE"),
            "worker_threads": 1,
            "worker_memory": "1GiB",
        }
        super().__init__(cli.with_variables(KUBECONFIG=self.kubeconfig), **own | settings)

    def try_kubectl(self, *arguments):
        command = ["kubectl", "--kubeconfig", self.kubeconfig, *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)

    def kubectl(self, *arguments):
        result = self.try_kubectl(*arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def namespaces(self):
        """By tenant. They come from the database, so that no other installation's can be among them."""
        with closing(sqlite3.connect(f"file:{self.data}/anser.db?mode=ro", uri=True)) as database:
            rows = database.execute("SELECT name, id FROM tenants").fetchall()
        return {name: f"anser-{uuid.UUID(bytes=it) if isinstance(it, bytes) else it}" for name, it in rows}

    def objects(self, kinds, tenant=None):
        namespaces = [self.namespaces()[tenant.name]] if tenant else self.namespaces().values()
        found = json.loads(self.kubectl("get", kinds, "--all-namespaces", "--output=json"))["items"]
        return [it for it in found if it["metadata"]["namespace"] in namespaces]

    def commands_run(self):
        statuses = [it for pod in self.leftovers() for it in pod["status"].get("containerStatuses", [])]
        return any(it["name"] == "main" and "running" in it["state"] for it in statuses)

    def leftovers(self):
        """Model workers are not among them: they have the server's image throughout."""

        def images(it):
            return [c["image"] for c in it["spec"].get("template", it)["spec"]["containers"]]

        return [
            it for it in self.objects("jobs,pods") if {*images(it)} != {self.settings["kubernetes_image"]}
        ]

    def lose_workloads(self):
        for it in self.leftovers():
            if it["kind"] == "Pod":
                name, namespace = it["metadata"]["name"], it["metadata"]["namespace"]
                self.kubectl("delete", "pod", name, "--namespace", namespace, "--force", "--grace-period=0")

    def remove_the_rest(self):
        for namespace in {it["metadata"]["namespace"] for it in self.objects("pods")}:
            # The next server needs their cores sooner than the namespace's deletion would free them.
            self.kubectl("delete", "jobs,pods", "--all", "--namespace", namespace, "--now", "--wait=false")
        if namespaces := self.namespaces().values():
            self.kubectl("delete", "namespace", *namespaces, "--ignore-not-found", "--wait=false")


class Hypervised(DriverServer):
    """With one host, whose `options` are its agent's flags, and the `images` that it is given."""

    def __init__(self, cli, images=("tiny",), options=None, **settings):
        self.images, self.hosts = images, []
        self.options = {"pretend_gpu": "pretend"} | (options or {})
        variable("ANSER_TEST_IMAGES")
        super().__init__(cli, **settings)

    def __enter__(self):
        super().__enter__()
        try:
            self.host = self.add_host(**self.options)
            for image in self.images:
                add_image(self, image)
        except BaseException:
            self.__exit__()
            raise
        return self

    def add_host(self, **options):
        self.hosts.append(host := Host(self, **options))
        host.join()
        host.start()
        return host

    def stop_workloads(self, tenant=None):
        for host in self.hosts:
            host.revive()
        super().stop_workloads(tenant)

    def leftovers(self):
        """Model workers' guests are among them."""
        return [it for host in self.hosts for it in host.leftovers()]

    def lose_workloads(self):
        for host in self.hosts:
            host.destroy_guests()

    def remove_the_rest(self):
        for host in self.hosts:
            host.remove()


class Libvirt(Hypervised):
    wheels = Path("/usr/share/test-wheels")

    def __init__(self, cli, **settings):
        super().__init__(cli, ["anser-runner"], **{"default_isolation": "vm", "stop_grace": "10s"} | settings)

    def commands_run(self):
        return any(self.host.keeper_says(guest) == "Running" for guest in self.host.guests())


SERVERS = {"sandbox": Sandbox, "kubernetes": Kubernetes, "libvirt": Libvirt}
