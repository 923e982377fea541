"""Traces and metrics as a collector and Prometheus get them, the rules and the dashboard, and the logs."""

import json
import os
import re
import signal
import socket
import time
from contextlib import ExitStack
from datetime import datetime

import grpc
import pytest
import yaml
from opentelemetry.proto.metrics.v1.metrics_pb2 import AGGREGATION_TEMPORALITY_CUMULATIVE
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from support import encoders, models, procfs, rpc
from support.api import HOST, Client
from support.cli import Cli
from support.indexes import new_index
from support.otlp import Collector, Parent, attributes
from support.prometheus import MONITORING, Monitored, Prometheus, at, promtool
from support.server import Server
from support.tensors import answer, request
from support.waiting import PATIENCE, until

ROW = request([[1, 2]])
REQUESTS = "anser_requests_total"
PROTOCOLS = ["grpc", "http"]
LABELS = {
    "api": {"oip", "grpc", "tf_serving", "openai", "server", "search", "management", "other"},
    "outcome": {"ok", "refused", "no_credit", "limited", "error"},
    "dependency": {"database", "journal"},
    "state": {"ready", "loading", "asleep", "failed", "queued", "starting", "running", "stopping"}
    | {"free", "held", "open", "closed", "draining", "silent"},
}


def with_double(tenant):
    tenant.deploy("double", models.scale(2))
    return tenant


def over_grpc(tenant, headers):
    with rpc.Rpc(tenant) as client:
        metadata = [*rpc.headers(tenant).items(), *headers.items()]
        return rpc.answer(client.infer(rpc.request("double", [[1, 2]]), metadata=metadata))


CALLS = {
    "oip": lambda tenant, headers: answer(tenant.infer("double", ROW, headers)),
    "tf_serving": lambda tenant, headers: tenant.predict("double", {"inputs": [[1, 2]]}, headers).expect()[
        "outputs"
    ],
    "grpc": over_grpc,
}


@pytest.fixture(scope="module")
def server(executable, tmp_path_factory):
    cli = Cli(executable, tmp_path_factory.mktemp("server"))
    with Monitored(cli, log_format="json", log="debug") as server:
        yield server


@pytest.fixture(scope="module")
def shared(server):
    return with_double(server.tenant())


@pytest.fixture(scope="module", autouse=True)
def started_prometheus(request, tmp_path_factory):
    """It waits five seconds before its first scrape, so it starts ahead of the tests that do not need it."""
    with ExitStack() as stack:
        try:
            folder = tmp_path_factory.mktemp("prometheus")
            yield stack.enter_context(Prometheus(request.getfixturevalue("server"), folder))
        except pytest.skip.Exception as skip:
            yield skip


@pytest.fixture
def prometheus(started_prometheus):
    if not isinstance(started_prometheus, Prometheus):
        raise started_prometheus
    started_prometheus.wait_for_scrapes(2)
    return started_prometheus


@pytest.fixture(scope="module", params=PROTOCOLS)
def collector(request):
    with Collector(request.param) as collector:
        yield collector


@pytest.fixture(scope="module")
def traced(collector, executable, tmp_path_factory):
    """A tenant of a server that exports to `collector`."""
    cli = Cli(executable, tmp_path_factory.mktemp("server"))
    with Monitored(cli, otlp_interval="1s", **collector.settings) as server:
        yield with_double(server.tenant())


def roots(spans):
    return [span for span in spans if span.kind == Span.SPAN_KIND_SERVER]


def test_a_trace_runs_from_the_clients_span_through_the_queue_to_the_engine(collector, traced):
    parents, start = {api: Parent.new() for api in CALLS}, time.time_ns()
    for api, parent in parents.items():
        assert CALLS[api](traced, parent.header()) == [[2, 4]]

    for api, parent in parents.items():
        spans = collector.trace(parent, 4)
        (root,), named = roots(spans), {span.name: span for span in spans}
        queue, worker, engine = named["queue"], named["worker"], named["engine"]
        assert len(spans) == len({span.span_id for span in spans}) == 4
        assert (root.name, root.parent_span_id) == (f"POST {api}", parent.span_id)
        assert queue.parent_span_id == worker.parent_span_id == root.span_id
        assert engine.parent_span_id == worker.span_id
        moments = [start, root.start_time_unix_nano, queue.start_time_unix_nano, queue.end_time_unix_nano]
        moments += [worker.start_time_unix_nano, engine.start_time_unix_nano, engine.end_time_unix_nano]
        moments += [worker.end_time_unix_nano, root.end_time_unix_nano, time.time_ns()]
        assert moments == sorted(moments)
        about = attributes(root)
        assert (about["anser.tenant"], about["anser.endpoint"]) == (traced.name, "double")
        assert about["anser.request_id"] and root.status.code != Status.STATUS_CODE_ERROR
        assert traced.key not in str(spans)
    assert collector.services == {"anser"}


def test_requests_of_one_batch_keep_their_own_traces(collector, traced):
    traced.deploy_batched("double", models.scale(2))
    parents = [Parent.new() for _ in range(4)]

    replies = traced.infer_together("double", [(ROW, parent.header()) for parent in parents])

    for parent, reply in zip(parents, replies, strict=True):
        spans = collector.trace(parent, 4)
        assert len(spans) == 4 and answer(reply) == [[2, 4]]
        assert attributes(roots(spans)[0])["anser.request_id"] == reply.headers["X-Request-Id"]


def test_a_management_call_and_a_refusal_have_one_span(collector, traced):
    listing, refusal = Parent.new(), Parent.new()

    traced.get("endpoints", listing.header()).expect()
    traced.infer("absent", ROW, refusal.header()).error(404)

    assert [span.name for span in collector.trace(listing, 1)] == ["GET management"]
    assert [span.name for span in collector.trace(refusal, 1)] == ["POST oip"]


def test_an_unsampled_or_malformed_traceparent_makes_no_trace_and_no_failure(collector, traced):
    first, last = Parent.new(), Parent.new()
    trace, span = "ab" * 16, "cd" * 8
    values = [f"00-{trace}-{span}-00", f"00-{'0' * 32}-{span}-01", f"00-{trace}-{'0' * 16}-01"]
    values += [f"ff-{trace}-{span}-01", f"00-{'xy' * 16}-{span}-01"]
    values += [f"00-{trace[2:]}-{span}-01", f"00-+{trace[1:]}-{span}-01", f"00-{trace}-{span[1:]}-01"]
    values += [f"00-{trace}-{span}-01-more", f"00-{trace}-{span}", "", "-" * 55]

    CALLS["oip"](traced, first.header())
    collector.trace(first, 4)
    before = len(collector.spans)
    for headers in [{}, *({"traceparent": value} for value in values)]:
        assert CALLS["oip"](traced, headers) == CALLS["grpc"](traced, headers) == [[2, 4]]
    assert CALLS["oip"](traced, {"traceparent": f"00-é{trace[2:]}-{span}-01".encode()}) == [[2, 4]]
    CALLS["oip"](traced, last.header())

    collector.trace(last, 4)
    assert {span.trace_id for span in collector.spans[before:]} == {last.trace_id}


def test_the_collector_gets_the_metrics_that_prometheus_would(collector, traced):
    def pushed():
        durations = collector.metrics.get("anser_request_duration_seconds")
        points = durations.histogram.data_points if durations else []
        return [
            it for it in points if attributes(it) == {"api": "oip", "outcome": "ok"} and it.count == count
        ]

    CALLS["oip"](traced, {})
    count = traced.server.total(REQUESTS, api="oip", outcome="ok")

    (point,) = until(pushed, "the request is in the pushed metrics")

    assert sum(point.bucket_counts) == count and len(point.bucket_counts) == len(point.explicit_bounds) + 1
    assert 0 < point.start_time_unix_nano < point.time_unix_nano <= time.time_ns() and point.sum > 0
    shown = re.findall(r"^# TYPE (\w+) (\w+)$", traced.server.exposition().text, re.MULTILINE)
    expected = {name.removesuffix("_total"): kind.replace("counter", "sum") for name, kind in shown}
    assert {name: metric.WhichOneof("data") for name, metric in collector.metrics.items()} == expected
    runs = collector.metrics["anser_model_runs"].sum
    assert runs.is_monotonic and runs.aggregation_temporality == AGGREGATION_TEMPORALITY_CUMULATIVE


def test_exports_go_on_once_a_collector_has_stopped_refusing(collector, traced):
    collector.refusing = True
    try:
        assert CALLS["oip"](traced, Parent.new().header()) == [[2, 4]]
        until(lambda: collector.refused, "an export is refused")
    finally:
        collector.refusing = False

    CALLS["oip"](traced, (parent := Parent.new()).header())
    assert len(collector.trace(parent, 4)) == 4


def test_a_trace_ratio_starts_traces_and_a_stop_sends_the_last_of_them(start_server):
    with Collector("grpc") as collector:
        server = start_server(trace_ratio=1, **collector.settings)
        reply = with_double(server.tenant()).infer("double", ROW)
        server.stop()

    ids = {attributes(span)["anser.request_id"]: span for span in roots(collector.spans)}
    root = ids[reply.headers["X-Request-Id"]]
    assert not root.parent_span_id and len({span.trace_id for span in ids.values()}) == len(ids)
    assert sum(span.trace_id == root.trace_id for span in collector.spans) == 4


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("fate", ["gone", "mute"])
def test_a_dead_collector_costs_no_request_and_does_not_hold_up_a_stop(start_server, protocol, fate):
    with socket.socket() as dead:
        dead.bind((HOST, 0))
        if fate == "mute":
            dead.listen()
        url = f"http://{HOST}:{dead.getsockname()[1]}"
        server = start_server(otlp_endpoint=url, otlp_protocol=protocol, otlp_interval="1s", trace_ratio=1)
        tenant = with_double(server.tenant())

        def exporting():
            assert CALLS["oip"](tenant, {}) == [[2, 4]]
            if fate == "mute":
                return any(peer == dead.getsockname()[1] for _, peer in procfs.tcp_backlogs())
            return "ExportError" in server.log

        until(exporting, "an export has failed or hangs")
        assert tenant.spend(50) == [200] * 50
        server.stop()


@pytest.mark.parametrize(
    "setting",
    ["otlp-endpoint=nowhere", "otlp-protocol=udp", "otlp-interval=0s", "trace-ratio=1.5", "log-format=xml"],
)
def test_a_bad_setting_stops_the_start_and_is_named(cli, setting):
    cause = cli.fails("serve", f"--listen={HOST}:0", f"--{setting}")

    assert setting.partition("=")[0] in cause.replace("_", "-")


def test_each_request_is_counted_once_by_api_and_outcome(server, shared):
    def counts():
        found = (it for it in server.samples() if it[0] == REQUESTS)
        return {(labels["api"], labels["outcome"]): count for _, labels, count in found}

    penniless = with_double(server.tenant(server.plan("prepaid", "0.01")))
    limited = with_double(server.tenant(concurrent_requests=1))
    shared.deploy("tiny", encoders.tiny())
    index = new_index(shared, dimension=1)
    before = counts()

    for call in CALLS.values():
        call(shared, {})
    shared.embed("tiny", encoders.words(3)).expect()
    index.write({"search": [1]})
    index.get("search").expect()
    index.search([1])
    index.batch([[1], [2]])
    index.try_search([1, 2]).expect(400)
    shared.infer("absent", ROW).error(404)
    Client(server).get("endpoints").expect(401)
    penniless.infer("double", ROW).error(402)
    with pytest.raises(grpc.RpcError):
        over_grpc(penniless, {})
    with limited.worker_held():
        held = limited.send_infer("double", ROW)
        until(lambda: server.total("anser_inference_in_flight") == 1, "the request is in flight")
        limited.infer("double", ROW).error(429)
    held.reply().expect()

    assert {key: n - before.get(key, 0) for key, n in counts().items() if n != before.get(key, 0)} == {
        ("oip", "ok"): 2,
        ("tf_serving", "ok"): 1,
        ("grpc", "ok"): 1,
        ("openai", "ok"): 1,
        ("management", "ok"): 2,
        ("search", "ok"): 2,
        ("search", "refused"): 1,
        ("oip", "refused"): 1,
        ("management", "refused"): 1,
        ("oip", "no_credit"): 1,
        ("grpc", "no_credit"): 1,
        ("oip", "limited"): 1,
    }
    until(lambda: server.total("anser_inference_in_flight") == 0, "nothing is in flight")


def test_counters_follow_the_models_and_outlast_their_endpoints(server, tenant):
    def counters():
        return [
            server.total(f"anser_{name}_total") for name in ["model_runs", "model_rows", "worker_failures"]
        ]

    ready = server.total("anser_endpoints", state="ready")
    with_double(tenant)
    until(lambda: server.total("anser_endpoints", state="ready") == ready + 1, "the endpoint is counted")
    # The counters lag by a second, so earlier tests' runs are in them only once this one is.
    earlier_rows = counters()[1]
    tenant.infer("double", request([[1, 2]] * 5000)).expect()
    until(lambda: counters()[1] >= earlier_rows + 5000, "the counters have caught up")
    runs, rows, failures = counters()

    tenant.infer("double", request([[1, 2]] * 3)).expect()
    os.kill(tenant.worker, signal.SIGKILL)
    until(lambda: counters() == [runs + 1, rows + 3, failures + 1], "the run and the failure are counted")
    tenant.delete("endpoints/double").expect(204)

    until(lambda: server.total("anser_endpoints", state="ready") == ready, "the endpoint is gone")
    assert counters() == [runs + 1, rows + 3, failures + 1]


def test_gauges_describe_the_machine(server, shared):
    disk = os.statvfs(server.data)
    resident = int(procfs.status(server.process.pid)["VmRSS"].split()[0]) * 1024

    assert server.total("anser_leader") == 1
    assert server.total("anser_dependency_up") == len(LABELS["dependency"])
    assert server.total("anser_data_folder_size_bytes") == disk.f_blocks * disk.f_frsize
    assert 0 < server.total("anser_data_folder_free_bytes") < disk.f_blocks * disk.f_frsize
    assert resident / 2 < server.total("anser_memory_resident_bytes") < resident * 2
    assert server.total("anser_build_info", version=server.cli.ok("--version").split()[1]) == 1
    CALLS["oip"](shared, {})
    until(lambda: server.total("anser_usage_unsettled_records") == 0, "usage is settled")


def test_no_tenant_endpoint_path_or_method_makes_a_label(server):
    for number in range(3):
        tenant, name = server.tenant(name=f"telltale-{number}"), f"telltale-{number}"
        tenant.deploy(name, models.scale(2))
        tenant.infer(name, ROW).expect()
        for path in ["/", "/api/v1/", "/api/v1/endpoints/", "/v2/models/", "/v1/models/", "/openai/v1/"]:
            tenant.get(f"{path}{name}?{name}")
            tenant.call(name.upper(), path)
        with rpc.Rpc(tenant) as client, pytest.raises(grpc.RpcError):
            client.channel.unary_unary(f"/{name}/{name}")(b"", timeout=PATIENCE)

    assert "telltale" not in server.exposition().text.lower()
    for name, labels, _ in server.samples():
        for label in labels.keys() - {"le", "version"}:
            assert labels[label] in LABELS[label], name


def test_metrics_are_on_their_own_port_and_nothing_else_is(server, shared):
    for client in [Client(server), shared, server.operator]:
        for path in ["/metrics", "/api/v1/metrics", "/v2/metrics"]:
            assert "anser_build_info" not in client.get(path).text
    for path in ["/", "/api/v1/endpoints", "/v2/models/double"]:
        assert at(server.metrics_port).get(path, shared.authorization).status == 404


def test_promtool_accepts_the_metrics(server, shared):
    CALLS["oip"](shared, {})
    exposition = server.exposition()

    result = promtool("check", "metrics", stdin=exposition.body)

    assert result.returncode == 0, result
    assert exposition.headers["Content-Type"].startswith("text/plain; version=0.0.4")


@pytest.mark.parametrize("arguments", ["check rules --lint-fatal alerts.yaml", "test rules alerts.test.yaml"])
def test_promtool_accepts_the_rules(arguments):
    result = promtool(*arguments.split())

    assert result.returncode == 0, result


def shipped_rules():
    groups = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"]
    return [rule for group in groups for rule in group["rules"]]


def dashboard_queries():
    """With the values that Grafana would give its variables."""
    text = (MONITORING / "dashboard.json").read_text()
    for variable, value in {"$job": "anser", "$instance": ".*", "$__rate_interval": "1m"}.items():
        text = text.replace(variable, value)
    return [target["expr"] for panel in json.loads(text)["panels"] for target in panel.get("targets", [])]


def test_every_alert_has_a_case_that_fires_it():
    cases = (MONITORING / "alerts.test.yaml").read_text()

    assert set(re.findall(r'alertname="(\w+)"', cases)) == {rule["alert"] for rule in shipped_rules()}


def test_prometheus_scrapes_the_server_and_evaluates_the_rules(prometheus):
    def evaluated():
        rules = [rule for group in prometheus.get("rules")["groups"] for rule in group["rules"]]
        return all(rule["health"] != "unknown" for rule in rules) and rules

    (target,) = prometheus.get("targets")["activeTargets"]
    until(lambda: prometheus.query("up == 1"), f"a scrape succeeds: {target['lastError']}")

    health = {rule["name"]: rule["health"] for rule in until(evaluated, "the rules are evaluated")}
    assert health == {rule["alert"]: "ok" for rule in shipped_rules()}
    # The machine's own disk may really be nearly full.
    until(lambda: not prometheus.query('ALERTS{alertname!~"AnserDisk.*"}'), "no alert is pending")


def test_every_series_that_the_rules_and_the_dashboard_name_exists(prometheus):
    expressions = [rule["expr"] for rule in shipped_rules()] + dashboard_queries()
    selectors = {it for text in expressions for it in re.findall(r"anser_\w+(?:\{.*?\})?", text)}

    missing = {it for it in selectors if not prometheus.query(f"last_over_time({it}[1h])")}

    assert missing == {f'anser_dependency_up{{dependency="{it}"}}' for it in ["redis", "storage"]}


def test_every_panel_of_the_dashboard_has_data(prometheus, shared):
    CALLS["oip"](shared, {})

    for expression in dashboard_queries():
        until(lambda expression=expression: prometheus.query(expression), f"{expression} has data")


def test_the_manual_names_every_metric(server):
    manual = (MONITORING / "../../docs/monitoring.md").read_text()
    shown = re.findall(r"^# TYPE (\w+)", server.exposition().text, re.MULTILINE)

    assert set(re.findall(r"`(anser_\w+)`", manual)) == set(shown)


def records(server):
    """Each whole line so far. Only a line feed ends one."""
    return [json.loads(line) for line in server.log.split("\n")[:-1]]


def logged(server, reply):
    def found():
        own = (it for it in records(server) if it.get("request_id") == reply.headers["X-Request-Id"])
        return [it for it in own if "status" in it]

    return until(found, "the request is logged")


def test_a_request_is_logged_under_the_id_in_its_reply(server, shared):
    replies = [
        shared.infer("double", ROW),
        shared.get("endpoints/absent"),
        Client(server).get("/v2/models/x"),
    ]

    found = [record for reply in replies for record in logged(server, reply)]

    assert [(it["method"], it["path"], it["status"]) for it in found] == [
        ("POST", "/v2/models/double/infer", 200),
        ("GET", "/api/v1/endpoints/absent", 404),
        ("GET", "/v2/models/x", 401),
    ]
    assert all(it["level"].lower() == "debug" and it["duration_ms"] >= 0 for it in found)
    for record in records(server):
        assert datetime.fromisoformat(record["timestamp"]).tzinfo and record["level"] and record["message"]


def test_a_failure_over_grpc_has_its_request_id(server):
    with grpc.insecure_channel(server.grpc_address) as channel, pytest.raises(grpc.RpcError) as failure:
        call = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
        call(b"", metadata=[("x-request-id", "order-17")], timeout=PATIENCE)

    assert ("x-request-id", "order-17") in failure.value.trailing_metadata()


def test_a_clients_request_id_is_kept_only_if_it_is_plain(server, shared):
    for plain in ["order-17_a.B", "x" * 64]:
        reply = shared.infer("double", ROW, {"X-Request-Id": plain})
        assert reply.headers["X-Request-Id"] == plain and logged(server, reply)

    for odd in ["", "x" * 65, 'a","level":"ERROR', "tab\there", "żółć".encode()]:
        given = shared.infer("double", ROW, {"X-Request-Id": odd}).headers["X-Request-Id"]
        assert given != odd and re.fullmatch(r"[\w-]{8,64}", given, re.ASCII)


def test_a_clients_odd_text_stays_text_in_the_log(server, shared):
    path = '/v2/models/a","level":"ERROR"}%0A{"message":"forged\\'

    (record,) = logged(server, shared.get(path))

    assert (record["path"], record["level"].lower()) == (path, "debug")


def test_a_failure_is_logged_as_a_warning_by_default(cli):
    with Server(cli, log_format="json") as server:
        tenant = with_double(server.tenant())
        answered = tenant.infer("double", ROW)
        tenant.deploy("slow", models.scale(2), timeout_ms=200)
        with tenant.worker_held():
            failed = tenant.infer("slow", ROW)

        assert [(it["level"].lower(), it["status"]) for it in logged(server, failed)] == [("warn", 504)]
        assert answered.headers["X-Request-Id"] not in server.log


def test_no_key_or_secret_is_logged_even_at_the_finest_level(cli):
    with Server(cli, log_format="json", log="trace") as server:
        tenant = with_double(server.tenant())
        second, wrong = tenant.new_key(), Client(server, f"ansr_{'5' * 40}")
        token = Client(server, tenant.post("tokens", {}).expect(201)["token"])
        tenant.put("secrets/hub", {"value": "hunter2-hunter2"}).expect()
        for caller in [tenant, second, token]:
            assert [call(caller, {}) for call in CALLS.values()] == [[[2, 4]]] * len(CALLS)
        wrong.infer("double", ROW).error(401)
        logged(server, Client(server).get(f"/api/v1/endpoints?api_key={tenant.key}"))

    assert records(server)
    for secret in [server.operator.key, tenant.key, second.key, token.key, wrong.key, "hunter2-hunter2"]:
        assert secret not in server.log


def test_with_telemetry_off_requests_are_served_without_ids(start_server):
    tenant = with_double(start_server(telemetry="false").tenant())

    reply = tenant.infer("double", ROW, Parent.new().header())

    assert answer(reply) == [[2, 4]] and "X-Request-Id" not in reply.headers
