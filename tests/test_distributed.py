"""The contract of a job on several nodes, for both drivers of containers."""

import json

import pytest

from support.drivers import DRIVERS, only_on
from support.waiting import until
from support.workloads import GREET_ALL, HOLD, MIB, SMALL_FLAGS, check_bill, job_body, submit

on_containers = pytest.mark.parametrize("driver", [DRIVERS["sandbox"], DRIVERS["kubernetes"]], indirect=True)
SMALL_CHECKPOINT = {"checkpoint_bytes": 32 * MIB}


def lines_of(log, rank):
    mark = f"[node-{rank}] "
    return [line.removeprefix(mark) for line in log.splitlines() if line.startswith(mark)]


@on_containers
def test_nodes_reach_each_other_know_their_ranks_and_all_pay(anser, user, cloud):
    report = 'import json; print(json.dumps(dict(os.environ)), end="")\n'
    report += 'open("/anser/output/rank", "w").write(rank)'
    anser.write(".", {"node.py": (GREET_ALL + report).encode()})

    options = ["--name", "trio", "--nodes", "3", "--checkpoint", "32Mi", *SMALL_FLAGS]
    log = anser.ok("run", *options, "--", "python3", "node.py")

    for rank in range(3):
        heard, variables = lines_of(log, rank)
        variables = json.loads(variables)
        assert heard == "heard from [0, 1, 2]"
        assert {variables[it] for it in ["NODE_RANK", "PET_NODE_RANK", "RANK", "DMLC_TASK_ID"]} == {str(rank)}
        assert {variables[it] for it in ["NNODES", "PET_NNODES", "WORLD_SIZE", "DMLC_NUM_WORKER"]} == {"3"}
        assert {variables[it] for it in ["MASTER_ADDR", "DMLC_TRACKER_URI"]} == {"node-0"}
        assert json.loads(variables["TF_CONFIG"]) == {
            "cluster": {"worker": ["node-0:2222", "node-1:2222", "node-2:2222"]},
            "task": {"type": "worker", "index": rank},
        }
    anser.ok("jobs", "download", "trio")
    assert (anser.folder / "trio/rank").read_text() == "0"
    job = anser.json("jobs", "show", "trio")
    assert job["nodes"] == 3
    check_bill(user, "cpu_hours", 3 * 0.25 * job["billed_seconds"])
    until(lambda: not cloud.leftovers(), "nothing is left behind")


@on_containers
def test_when_a_node_dies_the_others_are_stopped_and_all_go_on_from_the_checkpoint(user):
    script = f"""
        cd "$ANSER_CHECKPOINT"
        if [ "$ANSER_ATTEMPT" = 2 ]; then exec cat saved; fi
        if [ "$NODE_RANK" = 0 ]; then (sleep 1; echo "epoch 7" >saved) & {HOLD}; fi
        until [ -s saved ]; do sleep 0.1; done
        kill -9 $$
    """

    job = submit(user, script, nodes=2, **SMALL_CHECKPOINT)

    log = job.printed()
    assert [lines_of(log, 0), lines_of(log, 1)] == [["ready", "terminated", "epoch 7"], ["epoch 7"]]
    assert "node-1 exited with the code 137, and will run again" in log and job["attempts"] == 2


@on_containers
def test_of_two_jobs_that_each_need_the_whole_pool_one_runs_and_then_the_other(cloud, driver, user, new_user):
    (offer,) = user.get("resources").expect()["items"]
    # On a cluster, each model worker's pod has a hundredth of a core.
    workers = len(cloud.objects("pods")) if driver == "kubernetes" else 0
    whole = {"nodes": 2, "cpu": round((offer["cpu"] - workers / 100) / 2, 3), "checkpoint_bytes": 0}

    first, second = submit(user, HOLD, **whole), submit(new_user(), "echo done", **whole)

    until(lambda: first.log.count("ready") == 2, "both nodes run")
    assert "2 nodes of" in second.waits() and second.log == ""
    first.do("cancel")
    assert second.printed().count("done") == 2 and first.log.count("terminated") == 2


@on_containers
def test_a_group_outlasts_its_server_with_a_whole_log_and_is_restarted_when_it_is_lost(start_cloud):
    server = start_cloud()
    script = f"seq 500; printf half; [ $ANSER_ATTEMPT = 2 ] && exit; sleep 2; echo ' a line'; {HOLD}"
    job = submit(server.tenant(), script, nodes=2, **SMALL_CHECKPOINT)
    until(lambda: job.log.count("] 500") == 2, "both nodes run")

    server.kill()
    server.start()
    until(lambda: job.log.count("ready") == 2, "both nodes hold")
    counted = [*map(str, range(1, 501))]
    assert lines_of(job.log, 0) == lines_of(job.log, 1) == [*counted, "half a line", "ready"]

    server.lose_workloads()
    assert lines_of(job.printed(), 1)[-501:] == [*counted, "half"] and job["attempts"] == 2


@only_on("sandbox")
def test_a_preempted_group_makes_way_whole_and_keeps_its_checkpoint_until_it_ends(new_user):
    tenant = new_user(disk_bytes=160 * MIB)
    script = f'[ -e "$ANSER_CHECKPOINT/$NODE_RANK" ] && exit; touch "$ANSER_CHECKPOINT/$NODE_RANK"; {HOLD}'
    job = submit(tenant, script, nodes=2, gpu=0.5, preemptible=True, retries=0, checkpoint_bytes=100 * MIB)
    until(lambda: job.log.count("ready") == 2, "both nodes run")
    volume = {"name": "large", "size_bytes": 100 * MIB}
    tenant.post("volumes", volume).problem(403, "quota_exceeded")

    submit(new_user(), "true", gpu=1).reaches("succeeded")

    assert job.printed().count("terminated") == 2 and job["attempts"] == 2
    tenant.post("volumes", volume).expect(201)


@only_on("sandbox")
def test_another_job_is_not_on_a_groups_network(user):
    listen = 'import socket, time; held = socket.create_server(("", 7000)); print("ready"); time.sleep(600)'
    listening = submit(user, f"exec python3 -c '{listen}'", nodes=2, checkpoint_bytes=0)
    until(lambda: listening.log.count("ready") == 2, "both nodes listen")
    call = 'import socket; print("result", socket.socket().connect_ex(("node-1", 7000)))'

    log = submit(user, f"python3 -c '{call}'; sleep 1", nodes=2, checkpoint_bytes=0).printed()

    assert lines_of(log, 0) == ["result 111"]


@only_on("sandbox")
def test_a_pool_adds_its_variables_and_devices_to_its_distributed_jobs_alone(start_cloud):
    variables = "Pretend:NCCL_IB_HCA=mlx5_0,mlx5_1 pretend:NCCL_DEBUG=WARN cpu:GLOO_SOCKET_IFNAME=eth1"
    tenant = start_cloud(pool_variables=variables, pool_devices="pretend:/dev/fuse").tenant()
    script = 'echo "$NCCL_IB_HCA|$NCCL_DEBUG|$GLOO_SOCKET_IFNAME|$(ls /dev | grep fuse)"'
    one = {"nodes": 1, "checkpoint_bytes": 0}

    assert submit(tenant, script, gpu=1, variables={"NCCL_DEBUG": "INFO"}, **one).printed() == (
        "mlx5_0,mlx5_1|INFO||fuse\n"
    )
    assert submit(tenant, script, **one).printed() == "||eth1|\n"
    assert submit(tenant, script, gpu=1).printed() == "|||\n"


@only_on("sandbox")
@pytest.mark.parametrize(
    "options, words",
    [
        ({"nodes": 0}, "from 1 to 128 nodes"),
        ({"nodes": 129}, "from 1 to 128 nodes"),
        ({"nodes": 2, "gpu": 1}, "lack room for 2 nodes"),
        ({"nodes": 2, "isolation": "vm"}, "only in containers"),
        ({"checkpoint_bytes": 5}, "checkpoint folder must be from 16 MiB"),
    ],
)
def test_a_group_that_could_never_run_is_refused(user, options, words):
    assert words in user.post("jobs", job_body("true", **options)).problem(400, "invalid_request")


@only_on("sandbox")
def test_the_quota_counts_every_node(new_user):
    new_user(cpu=1).post("jobs", job_body("true", nodes=5)).problem(403, "quota_exceeded")


@only_on("kubernetes")
def test_a_group_is_an_indexed_job_whose_policy_admits_its_own_pods_and_goes_with_it(cloud, user):
    job = submit(user, HOLD, nodes=2, checkpoint_bytes=0).holds()

    (indexed,) = cloud.objects("jobs", user)
    (policy,) = (it for it in cloud.objects("networkpolicies", user) if it["metadata"]["name"] != "anser")
    own = {"matchLabels": {"anser.dev/run": indexed["metadata"]["labels"]["anser.dev/run"]}}
    assert (indexed["spec"]["completionMode"], indexed["spec"]["completions"]) == ("Indexed", 2)
    assert policy["spec"]["podSelector"] == own
    assert policy["spec"]["ingress"] == [{"from": [{"podSelector": own}]}]
    assert policy["spec"]["egress"] == [{"to": [{"podSelector": own}]}]
    job.do("cancel")
    job.reaches("cancelled")
    assert len(cloud.objects("networkpolicies", user)) == 1


@only_on("kubernetes")
def test_with_a_cluster_queue_a_job_waits_until_it_is_let_in(start_cloud, tmp_path):
    """The test does Kueue's part: it defines the kind, and lets the Job go."""
    server, kind = start_cloud(kubernetes_queue="research"), "localqueues.kueue.x-k8s.io"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1beta2", "served": True, "storage": True, "schema": schema}
    names = {"plural": "localqueues", "kind": "LocalQueue"}
    spec = {"group": "kueue.x-k8s.io", "scope": "Namespaced", "names": names, "versions": [version]}
    definition = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}
    (file := tmp_path / "kind.json").write_text(json.dumps(definition | {"metadata": {"name": kind}}))
    if server.try_kubectl("get", "crd", kind).returncode:
        server.kubectl("create", "--filename", str(file))
        server.kubectl("wait", "--for=condition=Established", f"crd/{kind}")

    job = submit(server.tenant(), "true", nodes=2, checkpoint_bytes=0)

    until(lambda: job["reason"] == "waiting in the cluster's queue", "the Job is suspended")
    (queue,), (held,) = server.objects(kind), [it["metadata"] for it in server.objects("jobs,pods")]
    assert queue["spec"] == {"clusterQueue": "research"}
    assert held["labels"]["kueue.x-k8s.io/queue-name"] == queue["metadata"]["name"]
    release = '--patch={"spec": {"suspend": false}}'
    server.kubectl("patch", "job", held["name"], "--namespace", held["namespace"], release)
    job.reaches("succeeded")
