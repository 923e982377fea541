import os
import shutil
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from support import models
from support.cli import Cli
from support.drivers import DRIVERS, SERVERS
from support.server import Server
from support.stripe import FakeStripe
from support.tensors import DTYPES
from support.waiting import PATIENCE

pytest_plugins = ["support.browser"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome, report.longrepr = "failed", f"CI allows no skips. {report.longrepr[2]}"
    if report.failed:
        report.sections += [(f"end of {server.log_file}", server.log[-3000:]) for server in Server.running]
    return report


@pytest.fixture(scope="session")
def executable():
    path = os.environ.get("ANSER_BIN")
    if not path or not os.access(path, os.X_OK):
        pytest.skip("ANSER_BIN does not name an anser binary")
    return Path(path).resolve()


@pytest.fixture
def cli(executable, tmp_path):
    """The command line in an empty folder, with no server and no key."""
    return Cli(executable, tmp_path)


@pytest.fixture(scope="module")
def server(executable, tmp_path_factory):
    """Default settings. The tests of one file share it, each as a tenant of its own."""
    with Server(Cli(executable, tmp_path_factory.mktemp("server"))) as server:
        yield server


@pytest.fixture
def tenant(server):
    return server.tenant()


@pytest.fixture(scope="module")
def echoes(server):
    """A tenant with an identity endpoint named after each datatype."""
    tenant = server.tenant()
    for datatype in DTYPES:
        tenant.deploy_batched(datatype, models.identity(datatype, ["rows", 2]))
    return tenant


@pytest.fixture
def start_server(executable, tmp_path_factory):
    """Starts servers for this test alone. Keywords are settings, given as flags."""
    with ExitStack() as servers:

        def start(variables=None, **settings):
            cli = Cli(executable, tmp_path_factory.mktemp("server"), **variables or {})
            return servers.enter_context(Server(cli, **settings))

        yield start


@pytest.fixture(scope="module", params=DRIVERS.values())
def driver(request):
    """A test that depends on this is part of the contract, which every driver must keep."""
    return request.param


@pytest.fixture(scope="module")
def cloud(driver, executable, tmp_path_factory):
    """A server that runs workloads, shared by the tests of one file."""
    with SERVERS[driver](Cli(executable, tmp_path_factory.mktemp("server")), max_log_size="1MiB") as server:
        yield server


@pytest.fixture
def start_cloud(driver, executable, tmp_path_factory):
    with ExitStack() as servers:

        def start(**settings):
            cli = Cli(executable, tmp_path_factory.mktemp("server"))
            return servers.enter_context(SERVERS[driver](cli, **settings))

        yield start


@pytest.fixture
def new_user(cloud):
    """Makes tenants of `cloud`, whose workloads and code are stopped after the test."""
    with ExitStack() as tenants:

        def create(plan=None, **limits):
            tenants.callback(cloud.stop_workloads, tenant := cloud.tenant(plan, **limits))
            tenants.callback(cloud.delete_code_endpoints, tenant)
            return tenant

        yield create


@pytest.fixture
def user(new_user):
    return new_user()


@pytest.fixture
def anser(cli, user):
    return cli.acting_as(user)


@pytest.fixture
def stripe():
    with FakeStripe() as fake:
        yield fake


@pytest.fixture(scope="session")
def new_database():
    """Makes an empty database of a kind, and returns the `database_url` setting for it."""
    admin_url, names = os.environ.get("ANSER_TEST_POSTGRES_URL"), []

    def execute(statement):
        command = ["psql", "--no-psqlrc", "--quiet", "--dbname", admin_url, "--command", statement]
        subprocess.run(command, check=True, timeout=PATIENCE)

    def create(kind):
        if kind == "sqlite":
            return None
        if not admin_url or not shutil.which("psql"):
            pytest.skip("needs psql, and a PostgreSQL server at ANSER_TEST_POSTGRES_URL")
        names.append(f"anser_test_{uuid.uuid4().hex}")
        execute(f"CREATE DATABASE {names[-1]}")
        return urlsplit(admin_url)._replace(path=f"/{names[-1]}").geturl()

    yield create
    # A drop mostly waits for the disk.
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(execute, [f"DROP DATABASE IF EXISTS {name} WITH (FORCE)" for name in names]))


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, new_database):
    return new_database(request.param)
