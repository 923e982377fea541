"""Something breaks under two gateways that are under load. `Drill.finish` then checks the books."""

import os
import signal
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from support import calendar, models, procfs
from support.api import Client
from support.cli import Cli
from support.disks import SmallDisk
from support.drill import OWN_MEMORY, Drill
from support.gateways import ROW, Installation, admitted, core_seconds, frozen, through
from support.installed import beside
from support.server import Server
from support.services import S3, Postgres, Redis
from support.waiting import until

pytestmark = pytest.mark.drill


@pytest.fixture(scope="module")
def s3():
    with S3() as s3:
        yield s3


@pytest.fixture
def postgres():
    with Postgres() as postgres:
        yield postgres


@pytest.fixture
def redis():
    with Redis() as redis:
        yield redis


@pytest.fixture
def installation(executable, postgres, redis, s3, tmp_path):
    settings = postgres.settings | redis.settings | s3.new_prefix()
    with Installation(executable, tmp_path, **settings) as installation:
        yield installation


def start_two(installation, **settings):
    for _ in range(2):
        installation.add(**settings).start()
    return installation.gateways


@pytest.fixture
def drill(installation):
    with Drill(start_two(installation)) as drill:
        yield drill


def own_workers(*gateways):
    return [len(it.workers_with(OWN_MEMORY)) for it in gateways]


def kill(gateway):
    workers = gateway.workers()
    gateway.kill()
    until(lambda: not any(map(procfs.alive, workers)), "no worker is left behind")


def test_a_follower_is_killed(installation, drill):
    leader, follower = installation.roles()

    kill(follower)
    drill.all_is_served(leader)
    # A change must not wait in vain for the dead gateway to have it.
    through(leader, drill.postpaid).deploy("meanwhile", models.scale(3))
    follower.start()

    drill.finish(killed=follower)
    assert not drill.failures(servers=[leader])
    assert installation.roles() == (leader, follower)
    through(follower, drill.postpaid).infer("meanwhile", ROW).expect()


def test_the_leader_is_killed(installation, drill):
    old, new = installation.roles()

    kill(old)
    until(lambda: new.metric("anser_leader"), "the follower has taken over")
    drill.all_is_served(new)
    recovered = time.monotonic()
    old.start()

    drill.finish(killed=old)
    assert not drill.failures(drill.shared, [new])
    assert not drill.failures(servers=[new], but=[503])
    assert not drill.failures(since=recovered)
    assert installation.roles() == (new, old) and own_workers(new, old) == [2, 0]


def test_every_worker_is_killed(installation, drill):
    for gateway in installation.gateways:
        assert len(workers := gateway.workers()) >= 3
        for worker in workers:
            os.kill(worker, signal.SIGKILL)
        drill.all_is_served()

    drill.finish()
    assert not drill.failures()
    assert own_workers(*installation.roles()) == [2, 0]


def test_a_frozen_leader_steps_down_when_it_thaws_and_bills_no_time_twice(installation, drill):
    old, new = installation.roles()
    tenant = through(new, drill.postpaid)

    with frozen(old):
        until(lambda: new.metric("anser_leader"), "the follower has taken over")
        drill.all_is_served(new)
        revoked = tenant.new_key("revoked")
        tenant.delete("keys/revoked").expect(204)
        # Both have a worker meanwhile, which the old leader could bill too.
        overlap = core_seconds(tenant) + 8
        until(lambda: core_seconds(tenant) >= overlap, "the new leader has billed some time")
        before, thawed = core_seconds(tenant), time.monotonic()

    assert installation.roles() == (new, old)
    until(lambda: own_workers(new, old) == [2, 0], "the old leader's workers have ended")
    drill.all_is_served()
    through(old, revoked).infer("shared", ROW).error(401)
    drill.finish()
    # The bill may have been three seconds behind.
    assert core_seconds(tenant) - before <= time.monotonic() - thawed + 3
    assert not drill.failures(drill.shared, [new])
    assert not drill.failures(but=[503])


def test_a_leader_that_is_frozen_while_invoices_fall_due_issues_none_twice(installation):
    # S3 refuses a clock that is off, so last month passes on one machine, which then moves.
    month_began = datetime.now(UTC).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    gateways = first, _ = installation.add(), installation.add()
    cli, settings = first.cli, first.settings
    first.cli = cli.with_variables(**calendar.clock_at((month_began - timedelta(days=9)).isoformat()))
    first.settings = {name: value for name, value in settings.items() if not name.startswith(("s3", "redis"))}
    with first:
        customers = [first.tenant(first.plan("postpaid", "1")) for _ in range(2)]
        assert [it.spend(3) for it in customers] == [[200] * 3] * 2
    first.cli, first.settings = cli, settings
    cli.ok(*beside(first, "migrate"))
    since, due = int(time.time() - month_began.timestamp()), time.monotonic() + 31
    for gateway in gateways:
        gateway.settings["close_after"] = f"{since + 30}s"
        gateway.start()

    with Drill(gateways) as drill:
        old, new = installation.roles()
        with frozen(old):
            late = old.operator.send("POST", "operator/billing/close")
            until(lambda: new.metric("anser_leader"), "the follower has taken over")
            time.sleep(max(0, due - time.monotonic()))
            new.operator.post("operator/billing/close").expect()
            issued = new.operator.items("operator/invoices")

        assert late.reply().status in [200, 503]
        assert installation.roles() == (new, old)
        drill.finish()

    assert sorted((it["tenant"], it["total"]) for it in issued) == [(it.name, "3.00") for it in customers]
    assert old.operator.items("operator/invoices") == issued
    assert [it.balance() for it in customers] == [-3, -3]


def test_the_gateways_restart_in_turn_and_no_request_fails(installation):
    with Drill(start_two(installation, shutdown_delay="3s")) as drill:
        leader, follower = installation.roles()

        # A follower first, and then each while it leads.
        for gateway in [follower, leader, follower]:
            gateway.process.terminate()
            until(lambda it=gateway: Client(it).get("/healthz").status == 503, "it says that it is leaving")
            gateway.expect_clean_exit()
            gateway.start()
            drill.all_is_served()

        drill.finish()

    assert not drill.failures()
    assert not drill.failures([drill.running_dry], but=[402])
    assert installation.roles() == (leader, follower) and own_workers(leader, follower) == [2, 0]


def test_without_redis_serving_goes_on_under_local_limits(installation, redis, drill):
    gateways, (leader, follower) = installation.gateways, installation.roles()
    rate, burst = 10, 2
    limited = leader.tenant(requests_per_second=rate, burst=burst)
    limited.deploy("double", models.scale(2))

    def redis_is(up):
        series = 'anser_dependency_up{dependency="redis"}'
        until(lambda: all(it.metric(series) == up for it in gateways), f"both show Redis as {up}")

    redis.stop()
    redis_is(0)
    alone, seconds = admitted(limited, gateways, 4)
    assert all(burst < answers <= burst + rate * seconds for answers in alone)
    key = through(follower, limited.new_key("brief"))
    until(lambda: key.get("/v2/models/double").status == 200, "the follower knows the key")
    limited.delete("keys/brief").expect(204)
    until(lambda: key.get("/v2/models/double").status == 401, "the follower knows of the revocation")

    redis.start()
    redis_is(1)
    drill.all_is_served()
    together, seconds = admitted(limited, gateways, 4)
    assert burst < sum(together) <= 2 * burst + rate * (seconds + 0.5)

    drill.finish()
    assert not drill.failures()
    assert not drill.failures([drill.running_dry], but=[402])
    assert limited.billed() == sum(alone + together)
    assert installation.roles() == (leader, follower)


def test_without_postgresql_for_a_minute_warm_endpoints_serve_and_usage_arrives_later(
    installation, postgres, drill
):
    postgres.stop()
    stopped = time.monotonic()
    drill.traffic.wait_for(drill.management, installation.gateways, 503, calls=2)
    time.sleep(max(0, stopped + 60 - time.monotonic()))

    drill.traffic.wait_for(drill.inference, installation.gateways)
    for gateway in installation.gateways:
        assert Client(gateway).get("/healthz").status == 200
        assert through(gateway, drill.postpaid).get("usage").expect(503)["status"] == 503
        assert gateway.metric("anser_usage_unsettled_records") > 0
    assert {it.status for it in drill.traffic.calls(drill.management, since=stopped)} == {503}
    postgres.start()

    drill.finish()
    assert not drill.failures(drill.inference)
    assert not drill.failures(drill.management, but=[503])
    assert not drill.failures([drill.running_dry], but=[402, 503])
    assert own_workers(*installation.roles()) == [2, 0]


def survive_a_full_disk(drill, disk):
    """The journal can still use the rest of its last block, and any room that the server frees."""
    server, since = disk.server, time.monotonic()

    def refused():
        disk.fill()
        calls = drill.traffic.calls(drill.inference, [server], since)
        return {it.stream for it in calls if it.status == 503} == {*drill.inference}

    # Whatever it says of its health, its refusals are what is tested.
    with drill.traffic.forced_to(server):
        until(refused, "each kind of inference is refused")
        drill.traffic.wait_for(drill.inference, [server], 503, calls=50)
    assert Client(server).get("/v2/health/live").status == 200
    disk.free()
    drill.all_is_served()


def test_each_gateways_disk_fills_up_in_turn(installation):
    with ExitStack() as stack:
        disks = [stack.enter_context(SmallDisk(installation.add())) for _ in range(2)]
        for disk in disks:
            stack.enter_context(disk.server)
        drill = stack.enter_context(Drill(installation.gateways))

        for full, other in [disks, disks[::-1]]:
            since = time.monotonic()
            survive_a_full_disk(drill, full)
            assert not drill.failures(drill.shared, [other.server], since)

        drill.finish()
        assert not drill.failures(but=[503])


def test_the_disk_of_a_single_server_on_sqlite_fills_up(executable, tmp_path):
    server = Server(Cli(executable, tmp_path))

    with SmallDisk(server) as disk, server, Drill([server]) as drill:
        survive_a_full_disk(drill, disk)

        drill.finish()
        assert not drill.failures(but=[503])
