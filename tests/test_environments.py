"""The contract: packages are installed once, and the operator can offer the result to all."""

from support.waiting import until
from support.workloads import MIB, SMALL_FLAGS, job_body, new_workspace, submit

USE = "python3 -c 'import gosling; print(gosling.SOUND, gosling.__file__)' && ! touch /anser/env/new"


def build(tenant, name, requirements, **fields):
    body = {"name": name, "requirements": requirements, "size_bytes": 128 * MIB, **fields}
    tenant.post("environments", body).expect(201)
    until(lambda: tenant.get(f"environments/{name}").expect()["state"] != "building", "the build ends")
    return tenant.get(f"environments/{name}").expect()


def test_run_builds_an_environment_once_for_the_same_requirements(cloud, anser, user):
    anser.write(".", {"requirements.txt": f"--no-index\n--find-links {cloud.wheels}\ngosling\n".encode()})
    run = ["run", "--requirements", "requirements.txt", *SMALL_FLAGS, "--", "sh", "-c", USE]

    assert "honk /anser/env/" in anser.ok(*run)
    built = user.items("environments")
    assert "honk /anser/env/" in anser.ok(*run)

    assert len(built) == 1 and user.items("environments") == built


def test_an_environment_from_a_private_source_is_shared_and_taken_back(cloud, cli, user, new_user):
    user.put("secrets/source", {"value": str(cloud.wheels)}).expect()
    built = build(user, "birds", "--no-index\ngosling\n", secrets={"PIP_FIND_LINKS": "source"})
    assert built["state"] == "ready", user.get("environments/birds/logs")
    other, operator = new_user(), cli.acting_as(cloud.operator)
    assert other.post("jobs", job_body(USE, environment="birds")).status in [400, 404]

    operator.ok("environments", "share", user.name, "birds")

    assert "honk" in submit(other, USE, environment="birds").printed()
    assert [(it["name"], it["shared"]) for it in other.items("environments")] == [("birds", True)]
    other.delete("environments/birds").problem(409, "in_use")
    assert other.get("environments/birds/logs").status in [403, 404]
    user.delete("environments/birds").problem(409, "in_use")
    workspace = new_workspace(other, "w", environment="birds")
    workspace.do("stop")
    workspace.reaches("stopped")
    operator.ok("environments", "unshare", user.name, "birds")
    assert other.items("environments") == []
    user.delete("environments/birds").expect(204)
    workspace.do("start")
    assert workspace.says("its environment is gone")["state"] == "running"


def test_a_failed_build_keeps_its_log_and_runs_nothing(anser, user):
    built = build(user, "broken", "--no-index\nno-such-bird\n")

    assert built["state"] == "failed" and built["reason"]
    assert "no-such-bird" in anser.ok("environments", "logs", "broken")
    assert "broken" in anser.fails("run", "--environment", "broken", *SMALL_FLAGS, "--", "true")
