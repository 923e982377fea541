"""Python handlers for tests, and NVIDIA's client to call them with."""

from pathlib import Path

import tritonclient.grpc as triton_grpc
import tritonclient.http as triton_http
from tritonclient.utils import np_to_triton_dtype

from support import procfs, rpc, servers
from support.api import HOST
from support.tensors import tensor

# Echoes its inputs, or returns the value of the Python expression in the input `code`.
PUPPET = """
import multiprocessing, os, signal, subprocess, sys, time
import numpy as np

def throw(error):
    raise error

class Model:
    def predict(self, inputs):
        return eval(inputs["code"].item()) if "code" in inputs else inputs
"""


def scale(factor, declared=True):
    """Like `models.scale`. A negative input fails, after it has been spoilt."""
    declarations = """
    independent_rows = True
    inputs = {"x": ("FP32", [-1, 2])}
    outputs = {"y": ("FP32", [-1, 2]), "rows": ("INT32", [-1])}
    """
    return f"""
class Model:
    {declarations if declared else ""}
    def load(self):
        print("loaded with the factor {factor}")

    def predict(self, inputs):
        x = inputs["x"]
        is_negative = x.min() < 0
        x *= {factor}
        if is_negative:
            raise ValueError("x is negative")
        return {{"y": x, "rows": [len(x)] * len(x)}}
"""


def try_deploy(tenant, name, source, files=None, program=None, **options):
    files = {"handler.py": source.encode()} | (files or {})
    return servers.try_deploy(tenant, name, program or {}, files, **options)


def deploy(tenant, name, source, files=None, program=None, **options):
    return try_deploy(tenant, name, source, files, program, **options).expect()


def evaluate(tenant, endpoint, code):
    return tenant.infer(endpoint, {"inputs": [tensor([code], "BYTES", "code")]})


def processes(server):
    """The handlers that run in a server's sandboxes."""
    below = (pid for keeper in server.keepers() for pid in procfs.descendants(keeper))
    return {pid for pid in below if _is_handler(procfs.command_line(pid).split())}


def _is_handler(words):
    return words[1:2] == ["/anser/work/.anser"] and Path(words[0]).name == "python3"


def triton_infer(protocol, tenant, endpoint, feeds):
    """`protocol` is "http" or "grpc". Returns the client's result."""
    if protocol == "grpc":
        with triton_grpc.InferenceServerClient(tenant.server.grpc_address) as client:
            return client.infer(endpoint, rpc.inputs_of(feeds), headers=rpc.headers(tenant))
    inputs = [
        triton_http.InferInput(name, list(x.shape), np_to_triton_dtype(x.dtype)).set_data_from_numpy(x)
        for name, x in feeds.items()
    ]
    with triton_http.InferenceServerClient(f"{HOST}:{tenant.server.port}") as client:
        return client.infer(endpoint, inputs, headers=tenant.authorization)
