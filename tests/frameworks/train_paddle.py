"""With FLAGS_enable_pir_api=0 it saves the older format of graph."""

import os

import paddle
from digits import HELD_OUT, LABELS, PIXELS, check_learnt, record
from paddle import inference, nn

is_old = os.environ.get("FLAGS_enable_pir_api") == "0"
folder, graph = ("paddle-pdmodel", "digits.pdmodel") if is_old else ("paddle-json", "digits.json")

paddle.seed(0)
network = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
optimiser = paddle.optimizer.Adam(0.02, parameters=network.parameters())
for _ in range(60):
    nn.functional.cross_entropy(network(paddle.to_tensor(PIXELS)), paddle.to_tensor(LABELS)).backward()
    optimiser.step()
    optimiser.clear_grad()
logits = network(paddle.to_tensor(HELD_OUT)).numpy()
check_learnt(logits)

paddle.jit.save(network, f"{folder}/digits", [paddle.static.InputSpec([None, 64], "float32", "pixels")])
config = inference.Config(f"{folder}/{graph}", f"{folder}/digits.pdiparams")
[output] = inference.create_predictor(config).get_output_names()
record(folder, {"pixels": HELD_OUT}, {output: logits})
# An orderly exit deadlocks between Paddle's OpenMP library and conda's.
os._exit(0)
