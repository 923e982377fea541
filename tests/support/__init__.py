"""What the tests share. Nothing here knows more of Anser than a user or an operator could."""

import os

import pytest

# ONNX Runtime reads this when it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# gRPC reads these. It has no need of a proxy here, nor of stopping its threads for each subprocess.
os.environ |= {"no_grpc_proxy": "127.0.0.1", "GRPC_ENABLE_FORK_SUPPORT": "0"}

pytest.register_assert_rewrite(
    "support.api",
    "support.archives",
    "support.cli",
    "support.drill",
    "support.drivers",
    "support.encoders",
    "support.gateways",
    "support.indexes",
    "support.installed",
    "support.registry",
    "support.rpc",
    "support.server",
    "support.services",
    "support.tenant",
    "support.tensors",
    "support.workloads",
)
