"""PyTorch and XGBoost on two nodes, against one, on both drivers of containers."""

import json

import pytest

from support import archives
from support.drivers import DRIVERS
from support.variables import variable
from support.waiting import until
from support.workloads import ENDED, MIB, Workload

pytestmark = [
    pytest.mark.training,
    pytest.mark.parametrize("driver", [DRIVERS["sandbox"], DRIVERS["kubernetes"]], indirect=True),
]
DDP = b"""
import json, os, signal, torch, torch.distributed as dist
from pathlib import Path

dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
rows = torch.randn(256, 4)
targets = rows.sin().sum(1, keepdim=True)
model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
saved, first = Path(os.environ["ANSER_CHECKPOINT"], "state"), 0
if saved.exists():
    first, state = torch.load(saved)
    model.load_state_dict(state)
print("from epoch", first, "of rank", rank)
shared, optimiser = torch.nn.parallel.DistributedDataParallel(model), torch.optim.SGD(model.parameters(), 0.1)
for epoch in range(first, 40):
    if (str(epoch), rank, first) == (os.environ.get("DIES_AT"), 1, 0):
        os.kill(os.getppid(), signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)
    optimiser.zero_grad()
    (shared(rows[rank::size]) - targets[rank::size]).square().mean().backward()
    optimiser.step()
    if rank == 0:
        torch.save((epoch + 1, model.state_dict()), saved.with_suffix(".new"))
        saved.with_suffix(".new").replace(saved)
    dist.barrier()
Path(os.environ["ANSER_OUTPUT"], "result").write_text(json.dumps(model(rows).flatten().tolist()))
dist.destroy_process_group()
"""
BOOSTING = b"""
import json, os, socket, numpy, xgboost
from pathlib import Path
from xgboost.tracker import RabitTracker

rank, size = int(os.environ["DMLC_TASK_ID"]), int(os.environ["DMLC_NUM_WORKER"])
host, port = socket.gethostbyname(os.environ["DMLC_TRACKER_URI"]), int(os.environ["DMLC_TRACKER_PORT"])
if rank == 0:
    (tracker := RabitTracker(size, host, port, sortby="task")).start()
# With few distinct values, the bins do not depend on how the rows are shared out.
rows = numpy.random.default_rng(0).integers(0, 20, (2000, 4))
targets = numpy.sin(rows).sum(1)
where = {"dmlc_tracker_uri": host, "dmlc_tracker_port": port, "dmlc_task_id": str(rank)}
with xgboost.collective.CommunicatorContext(**where):
    print("one of", xgboost.collective.get_world_size())
    model = xgboost.train({"base_score": 0}, xgboost.DMatrix(rows[rank::size], targets[rank::size]), 10)
    result = model.inplace_predict(rows).tolist()
Path(os.environ["ANSER_OUTPUT"], "result").write_text(json.dumps(result))
"""
TORCHRUN = ["python3", "-m", "torch.distributed.run", "train.py"]
ATTEMPTS = 4


@pytest.fixture
def trainer(start_cloud, driver):
    python = {"sandbox_paths": variable("ANSER_TEST_TRAINING_ENV")}
    return start_cloud(**python if driver == "sandbox" else {}).tenant()


def train(tenant, script, command, nodes, **variables):
    """Returns the job, and its predictions."""
    archive = archives.pack({"train.py": script})
    tenant.put(f"archives/{archives.digest(archive)}", archive).expect()
    setup = {"cpu": 0.9, "memory_bytes": 2048 * MIB, "scratch_bytes": 256 * MIB, "variables": variables}
    body = {"command": command, "archive": archives.digest(archive), "setup": setup, "nodes": nodes}
    name = tenant.post("jobs", body | {"checkpoint_bytes": 32 * MIB}).expect(201)["name"]
    job = Workload(tenant, "jobs", name)
    # Importing PyTorch is slow, so each attempt gets the whole of a test's patience.
    for attempt in range(1, ATTEMPTS + 1):
        until(
            lambda attempt=attempt: job["attempts"] > attempt or job["state"] in ENDED, "an attempt has ended"
        )
    job.reaches("succeeded")
    return job, json.loads(job.output()["result"])


def test_ddp_on_two_nodes_matches_one_and_resumes_from_its_checkpoint_when_a_node_is_killed(trainer):
    _, alone = train(trainer, DDP, TORCHRUN, 1)
    steady, together = train(trainer, DDP, ["python3", "train.py"], 2)
    resumed, interrupted = train(trainer, DDP, TORCHRUN, 2, DIES_AT="25")

    assert max(alone) - min(alone) > 1
    assert together == pytest.approx(alone, abs=1e-4) and interrupted == pytest.approx(alone, abs=1e-4)
    assert (steady["attempts"], resumed["attempts"]) == (1, 2)
    assert (
        "[node-1] from epoch 25 of rank 1" in resumed.log and "node-1 exited with the code 137" in resumed.log
    )


def test_xgboost_on_two_nodes_matches_one(trainer):
    _, alone = train(trainer, BOOSTING, ["python3", "train.py"], 1)
    job, together = train(trainer, BOOSTING, ["python3", "train.py"], 2)

    assert max(alone) - min(alone) > 1 and together == pytest.approx(alone, abs=1e-4)
    assert "[node-1] one of 2" in job.log and job["attempts"] == 1
