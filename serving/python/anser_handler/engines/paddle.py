"""A PaddlePaddle inference model, whose graph is in either of its formats."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle.base import core
from paddle.base.data_feeder import convert_dtype

from anser_handler.failures import HandlerError


class InferenceModel:
    def __init__(self, file: Path, on_gpu: bool) -> None:
        graphs = [file.with_suffix(".json"), file.with_suffix(".pdmodel")]
        graph = next(filter(Path.is_file, graphs), None)
        if graph is None:
            raise HandlerError(
                f"{file.name} needs its graph beside it, as {graphs[0].name} or {graphs[1].name}"
            )
        config = paddle.inference.Config(str(graph), str(file))
        config.disable_glog_info()
        config.set_cpu_math_library_num_threads(int(os.environ.get("OMP_NUM_THREADS", 1)))
        if on_gpu:
            if not (paddle.is_compiled_with_cuda() and paddle.device.cuda.device_count()):
                raise HandlerError(
                    f"the endpoint has a GPU, but PaddlePaddle {paddle.__version__} cannot use it"
                )
            config.enable_use_gpu(memory_pool_init_size_mb=256, device_id=0)
        self._predictor = paddle.inference.create_predictor(config)
        # The predictor tells names, but no shapes.
        stated = _read_json(graph) if graph.suffix == ".json" else _read_protobuf(graph)
        self.inputs = {name: stated[name] for name in self._predictor.get_input_names()}
        self.outputs = {name: stated[name] for name in self._predictor.get_output_names()}

    def predict(self, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        for name, array in inputs.items():
            self._predictor.get_input_handle(name).copy_from_cpu(array)
        self._predictor.run()
        return {name: self._predictor.get_output_handle(name).copy_to_cpu() for name in self.outputs}


def _read_json(graph: Path) -> dict[str, Any]:
    program = paddle.pir.Program()
    core.deserialize_pir_program(str(graph), program)
    operations = program.global_block().ops
    fed = [it for it in operations if it.name() in ("pd_op.data", "pd_op.feed")]
    values = {it.attrs()["name"]: it.result(0) for it in fed}
    values.update(
        {it.attrs()["name"]: it.operand_source(0) for it in operations if it.name() == "pd_op.fetch"}
    )
    return {name: (convert_dtype(value.dtype), list(value.shape)) for name, value in values.items()}


def _read_protobuf(graph: Path) -> dict[str, Any]:
    program = core.ProgramDesc(graph.read_bytes())
    block = program.block(0)
    operations = [block.op(index) for index in range(block.op_size())]
    names = [it.output("Out")[0] for it in operations if it.type() == "feed"]
    names += [it.input("X")[0] for it in operations if it.type() == "fetch"]
    variables = {name: block.find_var(name.encode()) for name in names}
    # Older exporters write an unknown shape as an empty one.
    return {name: (convert_dtype(it.dtype()), it.shape() or None) for name, it in variables.items()}


load = InferenceModel
