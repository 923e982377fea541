"""What only Kubernetes does: model workers in pods, and the walls of a tenant's namespace."""

import json

import pytest

from support import models
from support.drivers import only_on
from support.indexes import new_index, numbered, random_vectors
from support.load import Load
from support.tensors import answer, request
from support.waiting import until
from support.workloads import HOLD, MIB, new_volume, submit

pytestmark = only_on("kubernetes")
ROW = request([[1, 2]])


@pytest.mark.parametrize("direct", ["false", "true"], ids=["forwarded", "direct"])
def test_an_endpoint_in_a_pod_rolls_out_scales_to_zero_and_outlasts_a_crash(start_cloud, direct):
    server = start_cloud(kubernetes_direct=direct)
    tenant = server.tenant()

    def pods():
        return len(server.objects("pods", tenant))

    tenant.deploy("m", models.scale(2), cpu=0.25, memory_bytes=512 * MIB)
    with Load(tenant, "m", ROW, clients=2) as load:
        load.wait_for(10)
        tenant.deploy("m", models.scale(3))
        load.wait_for(10)

    assert not load.failures and {answer(reply)[0][0] for reply in load.replies} == {2, 3}
    assert not server.workers()
    until(lambda: pods() == 1, "the old worker's pod is gone")

    server.kill()
    server.start()
    assert answer(tenant.infer("m", ROW)) == [[3, 6]]
    tenant.put("endpoints/m", {"idle_timeout_seconds": 1}).expect()
    until(lambda: pods() == 0, "no pod is left")
    assert answer(tenant.infer("m", ROW)) == [[3, 6]]

    assert tenant.billed() == load.answered + 2 and tenant.meters()["cpu_hours"] > 0


def test_an_endpoint_gets_a_pod_for_each_replica_and_loses_them_with_itself(cloud, user):
    user.deploy("m", models.scale(2), cpu=0.25, memory_bytes=512 * MIB, min_replicas=2)

    until(lambda: user.get("endpoints/m").expect()["ready_replicas"] == 2, "there are two replicas")
    assert until(lambda: len(cloud.objects("pods", user)) == 2, "there are two pods")
    user.delete("endpoints/m").expect(204)
    until(lambda: not cloud.objects("pods", user), "no pod is left")


def test_an_index_has_a_pod_for_each_replica_outlasts_a_crash_and_scales_to_zero(start_cloud):
    server = start_cloud()
    tenant, vectors = server.tenant(), numbered(random_vectors(600))

    def pods():
        return len(server.objects("pods", tenant))

    index = new_index(tenant, vectors=vectors, min_replicas=2)
    index.reaches("ready", replicas=2)
    index.write(change := numbered(random_vectors(20, 1), 590))
    index.check_holds(vectors := vectors | change)
    assert pods() == 2 and not server.workers()

    server.kill()
    server.start()
    index.check_finds(vectors)
    tenant.patch(index.path, {"min_replicas": 0, "idle_timeout_seconds": 1}).expect()
    until(lambda: pods() == 0, "no pod is left")
    index.check_finds(vectors)

    tenant.delete(index.path).expect(204)
    until(lambda: pods() == 0, "no pod is left")
    assert tenant.billed() == 3


def test_a_namespace_is_restricted_limited_and_closed(cloud, new_user):
    tenant = new_user(cpu=1, gpu=1)
    tenant.put("secrets/s", {"value": "marker-5ecre7"}).expect()
    submit(tenant, HOLD, gpu=1, secrets={"S": "s"}, volumes=new_volume(tenant, "v")).holds()
    name = cloud.namespaces()[tenant.name]

    namespace = json.loads(cloud.kubectl("get", "namespace", name, "--output=json"))
    found = cloud.objects("jobs,pods,persistentvolumeclaims,resourcequotas,networkpolicies", tenant)

    assert len({it["metadata"]["labels"]["anser.dev/installation"] for it in [namespace, *found]}) == 1
    assert namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] == "restricted"
    plain = cloud.try_kubectl("run", "plain", "--namespace", name, "--image=none", "--dry-run=server")
    assert "violates PodSecurity" in plain.stderr
    assert "marker-5ecre7" not in json.dumps(found)

    def specs(kind):
        return [it["spec"] for it in found if it["kind"] == kind]

    assert len(specs("Job")) == len(specs("PersistentVolumeClaim")) == len(specs("ResourceQuota")) == 1
    (pod,), policies = specs("Pod"), specs("NetworkPolicy")
    assert pod["automountServiceAccountToken"] is False and pod["securityContext"]["runAsUser"] == 1000
    containers = {it["name"]: it for it in pod["containers"] + pod.get("initContainers", [])}
    limits = containers["main"]["resources"]["limits"]
    assert "keeper" in containers and (limits["cpu"], limits["nvidia.com/gpu"]) == ("250m", "1")
    assert any(not it["podSelector"] and {*it["policyTypes"]} == {"Ingress", "Egress"} for it in policies)
    # With no outbound access, only DNS is left.
    assert all({p["port"] for p in rule["ports"]} == {53} for it in policies for rule in it.get("egress", []))
    assert all(rule.get("from") for it in policies for rule in it.get("ingress", []))


def test_an_image_is_not_taken_from_the_nodes_cache(cloud, user):
    """The node has this one, as it would have another tenant's private image."""
    cached = cloud.settings["kubernetes_image"]
    if not cached.startswith("localhost/"):
        pytest.skip("the server's image is in a registry")

    assert submit(user, "true", image=cached).ends() == ("failed", "cannot_start")


def test_a_gpu_endpoint_needs_the_nodes_gpu_and_gives_it_back_when_it_fails(user):
    holder = submit(user, HOLD, gpu=1).holds()
    user.upload("m", models.scale(2))

    def deploy():
        return user.put("endpoints/m", {"model": "m", "gpu": 1}).text

    assert "is free" in deploy()
    holder.do("cancel")
    holder.ends()
    assert "cuda" in deploy()
    submit(user, "true", gpu=1).reaches("succeeded")
