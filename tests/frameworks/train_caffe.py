"""Run by Caffe's own Python, which is 3.7."""

from pathlib import Path

import caffe
import numpy as np
from digits import HELD_OUT, LABELS, PIXELS, check_learnt, record

LAYERS = """
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
        convolution_param { num_output: 8 kernel_size: 3 weight_filler { type: "xavier" } } }
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
layer { name: "pool" type: "Pooling" bottom: "conv" top: "pool" pooling_param { kernel_size: 2 stride: 2 } }
layer { name: "scores" type: "InnerProduct" bottom: "pool" top: "scores"
        inner_product_param { num_output: 10 weight_filler { type: "xavier" } } }
"""
TRAINING = """
layer { name: "in" type: "Input" top: "data" top: "label"
        input_param { shape { dim: [1500, 1, 8, 8] } shape { dim: 1500 } } }
"""
LOSS = 'layer { name: "loss" type: "SoftmaxWithLoss" bottom: "scores" bottom: "label" top: "loss" }'
SOFTMAX = 'layer { name: "prob" type: "Softmax" bottom: "scores" top: "prob" }'
INPUTS = {
    "caffe": """# input: "commented"
        layer { name: "data" type: "Input" top: "data"
                input_param { shape: { dim: 10 dim: 1 dim: 8 dim: 8 } } }
    """,
    "caffe-legacy": 'input: "data"\ninput_dim: 10\ninput_dim: 1\ninput_dim: 8\ninput_dim: 8\n',
}

Path("train.prototxt").write_text(TRAINING + LAYERS + LOSS)
Path("solver.prototxt").write_text(
    'net: "train.prototxt" type: "Adam" base_lr: 0.02 momentum: 0.9 lr_policy: "fixed" random_seed: 1'
)
solver = caffe.get_solver("solver.prototxt")
solver.net.blobs["data"].data[...] = PIXELS.reshape(-1, 1, 8, 8)
solver.net.blobs["label"].data[...] = LABELS
solver.step(80)

pictures = HELD_OUT.reshape(-1, 1, 8, 8)
for folder, head in INPUTS.items():
    Path(folder).mkdir()
    Path(folder, "deploy.prototxt").write_text(head + LAYERS + SOFTMAX)
    solver.net.save(f"{folder}/digits.caffemodel")
    network = caffe.Net(f"{folder}/deploy.prototxt", caffe.TEST, weights=f"{folder}/digits.caffemodel")
    scores = np.array(network.forward_all(data=pictures)["prob"])
    check_learnt(scores)
    record(folder, {"data": pictures}, {"prob": scores})
