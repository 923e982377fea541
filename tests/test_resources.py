"""An endpoint that asks for resources gets a worker of its own, and one that asks for a GPU never the CPU."""

import time

import numpy as np
import pytest
import xgboost

from support import models, procfs
from support.cli import Cli
from support.load import Load
from support.server import Server
from support.tensors import answer, request
from support.waiting import until

ROW, GIB = request([[1, 2]]), 1 << 30
NO_GPU = {"gpu": 0, "gpu_type": None, "isolation": "container"}
SERVE = ["serve", "--data-dir", "data", "--listen", "127.0.0.1:0"]


@pytest.fixture(scope="module")
def server(executable, tmp_path_factory):
    cli = Cli(executable, tmp_path_factory.mktemp("server"))
    with Server(cli, worker_threads=2, worker_memory="4GiB") as server:
        yield server


@pytest.fixture(scope="module")
def gpu_server(executable, tmp_path_factory):
    """Offers a plain file as a GPU, with the CPU's build of ONNX Runtime, so CUDA can never start."""
    cli = Cli(executable, tmp_path_factory.mktemp("server"))
    (device := cli.folder / "card").touch()
    with Server(cli, gpus=f"h100={device}", onnxruntime_gpu_library=cli.ok("runtime").strip()) as server:
        yield server


def memory_limits(server):
    return sorted(map(procfs.memory_limit, server.workers()))


def test_an_endpoint_with_resources_has_its_own_worker_and_memory_limit(tenant):
    assert tenant.deploy("shared", models.ones(summed=True))["resources"] is None
    shared = tenant.worker

    endpoint = tenant.deploy("own", models.ones(summed=True), memory_bytes=GIB // 4)

    assert endpoint["resources"] == {"cpu": 1, "memory_bytes": GIB // 4} | NO_GPU
    assert [procfs.memory_limit(worker) for worker in [shared, tenant.worker]] == [4 * GIB, GIB // 4]
    large = request([GIB // 16], "INT64")
    tenant.infer("own", large).error(400)
    assert answer(tenant.infer("own", request([3], "INT64"))) == [3]
    with tenant.worker_held():
        tenant.infer("shared", large).expect()

    tenant.delete("endpoints/own").expect(204)
    until(lambda: not procfs.alive(tenant.worker), "its worker has ended")
    assert procfs.alive(shared)


def test_rollouts_and_canaries_keep_the_resources_and_leave_no_worker_behind(server, tenant):
    others = server.workers()
    resources = tenant.deploy("m", models.scale(1), cpu=0.5)["resources"]
    assert resources == {"cpu": 0.5, "memory_bytes": 2 * GIB} | NO_GPU

    with Load(tenant, "m", ROW, clients=2) as load:
        load.wait_for(10)
        tenant.deploy("m", models.scale(2))
        load.wait_for(10)
        tenant.deploy("m", models.scale(3), canary_percent=50)
        load.wait_for(10)
        assert procfs.memory_limit(tenant.worker) == 2 * GIB
        tenant.post("endpoints/m/promote").expect()
        endpoint = tenant.post("endpoints/m/rollback").expect()

    assert not load.failures
    assert {answer(reply)[0][0] for reply in load.replies} == {1, 2, 3}
    assert (endpoint["version"], endpoint["resources"]) == (2, resources)
    until(lambda: len(server.workers() - others) == 1, "one worker is left")


def test_resources_outlast_a_restart_and_scaling_to_zero(start_server, database_url):
    server = start_server(database_url=database_url)
    tenant = server.tenant()
    resources = tenant.deploy("m", models.scale(2), cpu=0.25, memory_bytes=GIB)["resources"]

    server.stop()
    server.start()
    assert answer(tenant.infer("m", ROW)) == [[2, 4]]
    assert memory_limits(server) == [GIB]

    assert tenant.put("endpoints/m", {"idle_timeout_seconds": 1}).expect()["resources"] == resources
    until(lambda: not server.workers(), "the worker has ended")
    assert tenant.get("endpoints/m").expect()["state"] == "idle"
    assert answer(tenant.infer("m", ROW)) == [[2, 4]]
    assert memory_limits(server) == [GIB]


def test_a_failed_rollout_of_an_idle_endpoint_leaves_no_worker(start_server):
    server = start_server()
    tenant = server.tenant()
    tenant.deploy("m", models.scale(2), cpu=0.25, idle_timeout_seconds=1)
    until(lambda: not server.workers(), "the endpoint is idle")

    tenant.try_deploy("m", models.NOT_A_MODEL).problem(422, "deploy_failed")

    until(lambda: not server.workers(), "the worker has ended")


def test_a_listing_does_not_start_a_paid_worker_for_an_endpoint_that_failed(start_server):
    server = start_server()
    tenant = server.tenant()
    tenant.deploy("m", model := models.scale(2), cpu=0.25)
    server.stop()

    def replace_stored(old, new):
        for file in server.data.rglob("*"):
            if file.is_file() and file.stat().st_size == len(old) and file.read_bytes() == old:
                file.write_bytes(new)

    replace_stored(model, damaged := b"?" * len(model))
    server.start()
    assert (refusal := tenant.infer("m", ROW)).status == 503
    until(lambda: not server.workers(), "the worker has ended")
    replace_stored(damaged, model)
    time.sleep(int(refusal.headers["Retry-After"]))

    assert {tenant.items("endpoints")[0]["state"] for _ in range(20)} == {"failed"} and not server.workers()
    until(lambda: tenant.get("/v2/models/m/ready").status == 200, "a client's wait has loaded it")


def test_an_endpoint_moves_out_of_the_shared_worker_and_back_without_losing_a_request(start_server):
    server = start_server(worker_memory="4GiB")
    tenant = server.tenant()
    for name in ["neighbour", "m"]:
        tenant.deploy(name, models.scale(2), max_replicas=1)
    moves = [
        ({"cpu": 1, "memory_bytes": GIB}, [GIB, 4 * GIB]),
        ({"memory_bytes": 0}, [2 * GIB, 4 * GIB]),
        ({"cpu": 0}, [4 * GIB]),
    ]

    with Load(tenant, "m", ROW, clients=2) as load:
        for change, limits in moves:
            endpoint = tenant.put("endpoints/m", change).expect()
            until(lambda limits=limits: len(server.workers()) == len(limits), "the old worker has ended")
            assert memory_limits(server) == limits
            load.wait_for(10)

    assert endpoint["resources"] is None and server.workers() == {tenant.worker}
    assert not load.failures and tenant.billed() == load.answered


def test_each_further_replica_has_the_same_memory_limit(start_server):
    server = start_server()
    tenant = server.tenant()

    tenant.deploy("m", models.scale(2), memory_bytes=GIB, min_replicas=2)

    until(lambda: tenant.get("endpoints/m").expect()["ready_replicas"] == 2, "there are two replicas")
    assert memory_limits(server) == [GIB, GIB]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cpu": 2.001}, "at most 2"),
        ({"cpu": 0.0001}, "steps of 0.001"),
        ({"cpu": -1}, "cpu"),
        ({"memory_bytes": 4 * GIB + 1}, "memory"),
        ({"memory_bytes": 1024}, "memory"),
        ({"memory_bytes": -1}, "-1"),
        ({"gpu": 1}, "offers no GPU"),
        ({"gpu": 2}, "one GPU at most"),
        ({"gpu": 0.0001}, "steps of 0.001"),
        ({"gpu": -0.5}, "gpu"),
        ({"gpu_type": "h100"}, "gpu_type needs a gpu"),
    ],
    ids=str,
)
def test_what_the_server_cannot_give_is_refused_with_the_cause(tenant, options, cause):
    assert cause in tenant.try_deploy("m", models.scale(2), **options).problem(400, "invalid_request")

    assert tenant.items("endpoints") == []


def test_the_command_line_sets_shows_and_takes_back_resources(cli, tenant):
    cli = cli.acting_as(tenant)
    (cli.folder / "m.onnx").write_bytes(models.scale(2))

    endpoint = cli.json("deploy", "m.onnx", "--cpu", "1.5", "--memory", "2Gi")

    assert endpoint["resources"] == {"cpu": 1.5, "memory_bytes": 2 * GIB} | NO_GPU
    assert "GiB" in cli.ok("endpoints", "show", "m")
    assert "offers no GPU" in cli.fails("endpoints", "update", "m", "--gpu", "0.5", "--gpu-type", "h100")
    assert "--memory" in cli.fails("endpoints", "update", "m", "--memory", "plenty")
    assert cli.json("endpoints", "update", "m", "--cpu", "0", "--memory", "0")["resources"] is None


def test_a_deploy_fails_where_cuda_cannot_start_and_gives_the_gpu_back(gpu_server):
    first, second = gpu_server.tenant(), gpu_server.tenant()
    others, details = gpu_server.workers(), set()

    for tenant, options in [(first, {}), (first, {"gpu_type": "H100"}), (second, {})]:
        details.add(tenant.try_deploy("m", models.scale(2), gpu=1, **options).problem(422, "deploy_failed"))
        assert tenant.items("endpoints") == []

    (detail,) = details
    assert "cuda" in detail and "is free" not in detail and ".cache" not in detail
    until(lambda: gpu_server.workers() <= others, "no worker is left behind")


def test_a_failed_move_to_a_gpu_leaves_the_endpoint_serving_as_before(gpu_server):
    tenant = gpu_server.tenant()
    tenant.deploy("m", models.scale(2))

    with Load(tenant, "m", ROW, clients=2) as load:
        for _ in range(2):
            assert "cuda" in tenant.put("endpoints/m", {"gpu": 0.5}).problem(422, "deploy_failed")
            load.wait_for(10)

    assert not load.failures and answer(load.replies[-1]) == [[2, 4]]
    endpoint = tenant.get("endpoints/m").expect()
    assert endpoint["state"] == "ready"
    assert (endpoint["resources"], endpoint["execution"]["provider"]) == (None, "cpu")


def test_xgboost_is_not_run_on_the_cpu_when_it_asks_for_a_gpu(gpu_server):
    tenant = gpu_server.tenant()
    booster = xgboost.train({"nthread": 1}, xgboost.DMatrix(np.eye(2), [0, 1], nthread=1), 1)

    reply = tenant.try_deploy("m", {"model.json": bytes(booster.save_raw("json"))}, gpu=1)

    assert "XGBoost" in reply.problem(422, "deploy_failed")
    assert tenant.items("endpoints") == []


def test_an_unknown_type_of_gpu_is_refused_with_those_on_offer(gpu_server):
    reply = gpu_server.tenant().try_deploy("m", models.scale(2), gpu=1, gpu_type="l4")

    assert "h100" in reply.problem(400, "invalid_request")


@pytest.mark.parametrize(
    ("gpus", "cause"),
    [
        ("card", "TYPE=DEVICE"),
        ("=card", "name"),
        ("h100=absent", "absent"),
        ("h100=card,l4=./card", "twice"),
    ],
)
def test_a_bad_list_of_gpus_stops_the_server_from_starting(cli, gpus, cause):
    (cli.folder / "card").touch()

    found = cli.fails(*SERVE, f"--gpus={gpus}", "--onnxruntime-gpu-library", cli.ok("runtime").strip())

    assert "gpus" in found and cause in found
