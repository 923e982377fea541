"""An OTLP receiver on loopback, which reads with OpenTelemetry's own messages."""

import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as metrics
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2_grpc as metrics_grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as traces_grpc

from support.api import HOST
from support.waiting import until

REQUESTS = {
    "/v1/traces": traces.ExportTraceServiceRequest,
    "/v1/metrics": metrics.ExportMetricsServiceRequest,
}


def attributes(message):
    return {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in message.attributes}


@dataclass
class Parent:
    """A client's span."""

    trace_id: bytes
    span_id: bytes

    @classmethod
    def new(cls):
        return cls(secrets.token_bytes(16), secrets.token_bytes(8))

    def header(self, flags="01"):
        return {"traceparent": f"00-{self.trace_id.hex()}-{self.span_id.hex()}-{flags}"}


class Collector:
    """Takes one protocol, `grpc` or `http`. While `refusing`, it counts exports and keeps none."""

    def __init__(self, protocol):
        self.protocol, self.refusing, self.refused = protocol, False, 0
        self.spans, self.metrics, self.services = [], {}, set()

    @property
    def settings(self):
        return {"otlp_endpoint": f"http://{HOST}:{self.port}", "otlp_protocol": self.protocol}

    def __enter__(self):
        self.port, self._stop = self._serve_grpc() if self.protocol == "grpc" else self._serve_http()
        return self

    def __exit__(self, *_):
        self._stop()

    def trace(self, parent, count):
        """Wait for so many spans of a trace."""

        def arrived():
            spans = [span for span in self.spans if span.trace_id == parent.trace_id]
            return len(spans) >= count and spans

        return until(arrived, f"{count} spans of the trace have arrived")

    def _take(self, request):
        if self.refusing:
            self.refused += 1
            return False
        if isinstance(request, traces.ExportTraceServiceRequest):
            groups = request.resource_spans
            self.spans += [span for it in groups for scope in it.scope_spans for span in scope.spans]
        else:
            groups = request.resource_metrics
            self.metrics = {m.name: m for it in groups for scope in it.scope_metrics for m in scope.metrics}
        self.services |= {attributes(it.resource).get("service.name") for it in groups}
        return True

    def _serve_grpc(self):
        take = self._take

        class Service:
            def __init__(self, response):
                self.response = response

            def Export(self, request, context):
                if not take(request):
                    context.abort(grpc.StatusCode.UNAVAILABLE, "not now")
                return self.response

        server = grpc.server(ThreadPoolExecutor(1))
        traces_grpc.add_TraceServiceServicer_to_server(Service(traces.ExportTraceServiceResponse()), server)
        metrics_grpc.add_MetricsServiceServicer_to_server(
            Service(metrics.ExportMetricsServiceResponse()), server
        )
        port = server.add_insecure_port(f"{HOST}:0")
        server.start()
        return port, lambda: server.stop(None).wait()

    def _serve_http(self):
        take = self._take

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                if self.path not in REQUESTS or self.headers["Content-Type"] != "application/x-protobuf":
                    self.send_response(400)
                else:
                    self.send_response(200 if take(REQUESTS[self.path].FromString(body)) else 503)
                self.send_header("Content-Type", "application/x-protobuf")
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        def stop():
            server.shutdown()
            server.server_close()

        server = ThreadingHTTPServer((HOST, 0), Handler)
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        return server.server_port, stop
