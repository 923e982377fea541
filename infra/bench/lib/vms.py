"""How soon a VM runs, against virsh alone, and how much memory the agent takes."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from xml.etree import ElementTree

import processes
from anser_gateway import Client, Gateway, temporary
from harness import HOST, BenchError, log_path, run_command, verdict
from measure import ports
from processes import megabytes
from rounds import announced, parse_command, spread
from workloads import anser, from_tests, run

MAX_BEYOND_VIRSH_MS, MAX_AGENT_MB = 1000, 40
TINY = {"name": "v", "image": "tiny", "memory_bytes": 256 << 20}
POLL_SECONDS = 0.01


@contextmanager
def host_of(gateway: Gateway) -> Iterator[subprocess.Popen[bytes]]:
    if not (program := os.environ.get("ANSER_HOST_BIN")):
        raise BenchError("set ANSER_HOST_BIN to the path of a release build of anser-host")
    flags = [f"--data-dir={os.environ['TEST_HYPERVISOR_DIR']}/host", f"--listen={HOST}:{next(ports)}"]
    flags += [f"--libvirt={os.environ['LIBVIRT_DEFAULT_URI']}", "--domain-type=qemu"]
    operator = gateway.operator
    run([program, "join", operator.call("POST", "/api/v1/operator/hosts", {"name": "h"})["token"], *flags])
    with log_path("host").open("wb") as log:
        agent = subprocess.Popen([program, "serve", *flags], stdout=log, stderr=log)
    try:
        processes.wait_until(lambda: not operator.call("GET", "/api/v1/operator/hosts/h")["reason"], agent)
        run(anser(operator, "images", "add", "tiny", f"{from_tests('IMAGES')}/tiny.qcow2", "--firmware=bios"))
        yield agent
    finally:
        processes.stop(agent, 1)


def ms_to_running(tenant: Client) -> float:
    """Each time, its tenant's network has to be made too."""
    start = time.perf_counter()
    tenant.call("POST", "/api/v1/vms", TINY)
    while (vm := tenant.call("GET", "/api/v1/vms/v"))["state"] != "running":
        if vm["state"] == "failed":
            raise BenchError(vm["reason"])
        time.sleep(POLL_SECONDS)
    return (time.perf_counter() - start) * 1000


def ms_with_virsh(domain: Path) -> float:
    start = time.perf_counter()
    run(["virsh", f"define --validate {domain}; start twin"])
    took = time.perf_counter() - start
    run(["virsh", "destroy twin; undefine twin"])
    return took * 1000


def twin_of_running(scratch: Path) -> Path:
    """The running domain, with files of its own that are ready, and a bridge in place of a network."""
    name = run(["virsh", "list", "--name"]).strip()
    tree = ElementTree.fromstring(run(["virsh", "dumpxml", "--inactive", name]))
    for element in list(tree):
        if element.tag == "name":
            element.text = "twin"
        elif element.tag == "uuid":
            tree.remove(element)
    for number, disk in enumerate(tree.iterfind("devices/disk")):
        source, driver = disk.find("source"), disk.find("driver")
        if source is not None and driver is not None:
            copy = str(scratch / f"disk{number}")
            run(["qemu-img", "convert", "-U", "-O", driver.attrib["type"], source.attrib["file"], copy])
            source.set("file", copy)
    for tag, attribute in [("source", "path"), ("log", "file")]:
        for found in [
            *tree.iterfind(f"devices/serial/{tag}"),
            *tree.iterfind(f"devices/console/{tag}"),
        ]:
            found.set(attribute, f"{os.environ['TEST_HYPERVISOR_DIR']}/twin-{tag}")
    run(["ip", "link", "add", "twin", "type", "bridge"])
    for card in tree.iterfind("devices/interface"):
        card.clear()
        card.set("type", "bridge")
        card.extend(
            [ElementTree.Element("source", bridge="twin"), ElementTree.Element("model", type="virtio")]
        )
    ElementTree.ElementTree(tree).write(file := scratch / "twin.xml")
    return file


def main() -> bool:
    rounds, _ = parse_command("vms", __doc__, 1)
    os.environ["ANSER_STOP_GRACE"] = "0s"
    with temporary("vms", next(ports)) as (gateway, scratch), host_of(gateway) as agent:
        tenant, ours, theirs = gateway.tenant, [], []
        # This also has the host receive the image, which counts towards its peak.
        ms_to_running(tenant)
        twin = twin_of_running(scratch)
        for _ in announced(rounds):
            run(anser(tenant, "vm", "delete", "v"))
            theirs.append(ms_with_virsh(twin))
            ours.append(ms_to_running(tenant))
        peak = megabytes(agent.pid, "VmHWM")
        run(anser(tenant, "vm", "delete", "v"))

    both = f"{spread(ours, '.0f')} ms, against virsh's {spread(theirs, '.0f')} ms"
    is_quick = verdict(
        median(ours) - median(theirs) <= MAX_BEYOND_VIRSH_MS, f"from the call to running: {both}"
    )
    return verdict(peak < MAX_AGENT_MB, f"the agent's peak RSS: {peak:.1f} MB") and is_quick


if __name__ == "__main__":
    run_command(main)
