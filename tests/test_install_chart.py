"""The chart and the image on the test cluster: two gateways on PostgreSQL, Redis and S3, and one alone."""

import http.client
import json
import secrets
import ssl
import tomllib
from contextlib import closing

import pytest

from support import models
from support.batches import DOUBLING, deploy_handler
from support.install import TOP, attempt, output, package
from support.install_chart import NODE, Release, Remote, load_images
from support.load import Load
from support.services import S3, Postgres, Redis
from support.tensors import answer, request
from support.waiting import PATIENCE, until
from support.workloads import new_volume, submit

pytestmark = [pytest.mark.install, pytest.mark.usefixtures("image")]
ROW = request([[1, 2]])
SMALL = {"requests": {"cpu": "10m", "memory": "64Mi"}}
TENANTS_NAMESPACE = "anser-00000000-0000-0000-0000-000000000000"


@pytest.fixture(scope="module")
def image():
    load_images()


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with (
        Postgres(NODE) as postgres,
        Redis(NODE) as redis,
        S3(NODE) as s3,
        Release(tmp_path_factory.mktemp("release")) as release,
    ):
        services = postgres.settings | redis.settings | s3.settings
        release.add_secret("services", services)
        release.install(
            settings={"default_image": "localhost/busybox:test", "worker_threads": 1, "stop_grace": "2s"},
            secretSettings={name: {"name": "services", "key": name} for name in services},
            resources=SMALL,
        )
        yield release


@pytest.fixture(scope="module")
def operator(pair):
    return Remote(pair.service(), pair.operator_key())


@pytest.fixture
def user(operator):
    created = operator.post("operator/tenants", {"name": f"tenant-{secrets.token_hex(4)}"}).expect(201)
    return Remote(operator.server, created["api_key"])


def deploy(user):
    version = user.post("models/m/versions", models.scale(2)).expect(201)["version"]
    user.put("endpoints/m", {"model": "m", "version": version}).expect()


def billed(user):
    return sum(int(it["quantity"]) for it in user.get("usage").expect()["items"] if it["meter"] == "requests")


def check_bill(cli, pair, operator, user, answered):
    """Once no gateway has usage left to settle."""

    def is_settled(address):
        with closing(http.client.HTTPConnection(address, 9464, timeout=PATIENCE)) as connection:
            connection.request("GET", "/metrics")
            return "anser_usage_unsettled_records 0" in connection.getresponse().read().decode().splitlines()

    until(
        lambda: billed(user) >= answered and all(map(is_settled, pair.addresses().values())), "all is billed"
    )
    assert billed(user) == answered
    cli.with_variables(ANSER_URL=f"http://{operator.server}:8080", ANSER_API_KEY=operator.key).ok(
        "billing", "verify"
    )


def test_both_gateways_serve_and_bill_a_model(cli, pair, operator, user):
    deploy(user)
    gateways = [Remote(address, user.key) for address in pair.addresses().values()]

    replies = [gateway.infer("m", ROW) for _ in range(25) for gateway in gateways]

    assert [answer(reply) for reply in replies] == [[[2, 4]]] * 50
    check_bill(cli, pair, operator, user, 50)


def test_the_python_image_serves_a_handler(user):
    version = package("anser-python_*").name.split("_")[1]
    deploy_handler(user, "handled", DOUBLING, {"image": f"localhost/anser-python:{version}"})

    assert answer(user.infer("handled", ROW)) == [[2, 4]]
    user.delete("endpoints/handled").expect(204)


def test_a_job_runs_through_the_gateway_that_does_not_lead(pair, operator, user):
    gateways = operator.get("operator/gateways").expect()["items"]
    (follower,) = (it for it in gateways if not it["is_leader"])
    user.server = pair.addresses()[follower["name"]]
    assert follower["address"] == f"{user.server}:8082"

    job = submit(user, "cat /volumes/v/file", volumes=new_volume(user, "v", {"file": b"kept"}))

    assert job.printed() == "kept"


def test_doctor_finds_that_the_cluster_does_not_enforce_network_policy(pair):
    result = pair.in_pod("doctor", "--json")

    failed = [it for it in json.loads(result.stdout)["items"] if it["status"] == "failed"]
    assert result.returncode == 1 and [it["check"] for it in failed] == ["network policy"], failed
    assert "enforce" in failed[0]["detail"], failed
    until(lambda: "anser-doctor-" not in pair.kubectl("get", "namespaces"), "its namespace is gone")


def test_an_upgrade_restarts_the_gateways_in_turn_and_fails_no_request(cli, pair, operator, user):
    deploy(user)
    before, values = pair.pods(), json.loads(pair.values.read_text())

    with Load(user, "m", ROW, clients=4) as load:
        load.wait_for(20)
        pair.install(**values, podAnnotations={"round": "second"})
        load.wait_for(20)

    assert not load.failures
    assert all(pod["metadata"]["uid"] != before[name]["metadata"]["uid"] for name, pod in pair.pods().items())
    check_bill(cli, pair, operator, user, load.answered)


def test_the_service_offers_no_metrics(pair, operator):
    assert [it["name"] for it in pair.get("service/anser")["spec"]["ports"]] == ["http", "grpc"]
    assert b"anser_build_info" not in operator.get("/metrics").body


def test_the_gateways_can_write_only_in_tenants_namespaces_and_can_read_no_secret(pair):
    def refusal(*arguments, stdin=""):
        gateway = f"--as=system:serviceaccount:{pair.namespace}:anser"
        return pair.try_kubectl(gateway, *arguments, stdin=stdin).stderr

    def namespace(name, level):
        metadata = {"name": name, "labels": {"pod-security.kubernetes.io/enforce": level}}
        manifest = json.dumps({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        return refusal("create", "--dry-run=server", "--filename=-", stdin=manifest)

    assert not namespace(TENANTS_NAMESPACE, "restricted")
    assert "restricted Pod Security" in namespace(TENANTS_NAMESPACE, "baseline")
    assert "tenants' namespaces" in namespace("other", "restricted")
    assert "tenants' namespaces" in refusal("delete", "pod", "anser-0", "--dry-run=server")
    assert "tenants' namespaces" in refusal("create", "secret", "generic", "new", "--dry-run=server")
    assert "cannot list" in refusal("get", "secrets") and "cannot get" in refusal("get", "secret", "services")


def test_one_gateway_serves_tls_by_itself_and_its_key_and_data_outlast_an_uninstall(tmp_path):
    certificate, key = tmp_path / "tls.crt", tmp_path / "tls.key"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=anser"
    output(attempt("openssl", *options.split(), "-keyout", key, "-out", certificate))
    trust = ssl.create_default_context(cafile=certificate)
    trust.check_hostname = False
    values = {"replicas": 1, "tls": {"secretName": "tls"}, "resources": SMALL}

    class Secure(Remote):
        def connect(self):
            return http.client.HTTPSConnection(self.server, 8080, timeout=PATIENCE, context=trust)

    with Release(tmp_path) as release:
        release.kubectl("create", "secret", "tls", "tls", "--cert", certificate, "--key", key)
        release.install(**values)
        operator = Secure(release.addresses()["anser-0"], release.operator_key(Secure))
        operator.post("operator/tenants", {"name": "acme"}).expect(201)
        master_key = release.get("secret/anser-master-key")["data"]

        release.helm("uninstall", "anser")
        until(lambda: not release.pods(), "the gateway has gone")
        release.install(**values)

        operator.server = release.addresses()["anser-0"]
        assert release.get("secret/anser-master-key")["data"] == master_key
        assert operator.names("operator/tenants") == ["acme"]


def test_the_cluster_accepts_the_chart_with_everything_on(tmp_path):
    # The cluster has no Prometheus Operator.
    values = ["--values", TOP / "infra/helm/all-values.yaml", "--set=serviceMonitor.enabled=false"]

    with Release(tmp_path) as release:
        manifests = release.helm("template", "anser", package("anser-*.tgz"), *values)
        accepted = release.kubectl("create", "--dry-run=server", "--filename=-", "-o=name", stdin=manifests)
        settings = release.kubectl(
            "create", "--dry-run=client", "--filename=-", r"-o=jsonpath={.data.anser\.toml}", stdin=manifests
        )

    assert "ingress.networking.k8s.io/anser" in accepted.split()
    assert tomllib.loads(settings)["invoice_issuer"] == 'Example & "Sons"\n1 High Street'
