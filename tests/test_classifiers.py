"""Models with a task.json, which take raw text or pictures. These have answers that are known."""

import base64
import json
import struct
import zlib

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, pre_tokenizers, processors
from tokenizers.models import WordPiece

WORDS = ["[CLS]", "[SEP]", "[UNK]", "good", "bad", "new", "york", "##er"]


def model(nodes, inputs, shape, **constants):
    logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, shape)
    constants = [numpy_helper.from_array(np.array(value), name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "classifier", inputs, [logits], constants)
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9
    ).SerializeToString()


def text_model(task, labels, scores):
    """Each token adds its `scores`, with the sign turned in the second text of a pair."""
    tokenizer = Tokenizer(WordPiece({word: number for number, word in enumerate(WORDS)}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 1), ("[CLS]", 0))
    table = np.float32([scores.get(word, [0] * len(labels)) for word in WORDS])
    is_tagger = task == "token-classification"
    nodes = [
        helper.make_node("Gather", ["table", "input_ids"], ["own"]),
        helper.make_node("Gather", ["signs", "token_type_ids"], ["sign"]),
        helper.make_node("Mul", ["own", "sign"], ["logits" if is_tagger else "each"]),
        *([] if is_tagger else [helper.make_node("ReduceSum", ["each", "axes"], ["logits"], keepdims=0)]),
    ]
    inputs = [
        helper.make_tensor_value_info(it, TensorProto.INT64, ["n", "t"])
        for it in ["input_ids", "token_type_ids"]
    ]
    shape = ["n", *["t"] * is_tagger, len(labels)]
    return {
        "model.onnx": model(nodes, inputs, shape, table=table, signs=np.float32([[1], [-1]]), axes=[1]),
        "tokenizer.json": tokenizer.to_str().encode(),
        "task.json": json.dumps({"task": task, "labels": labels, "max_tokens": 10}).encode(),
    }


def colour_model(labels=("red", "green", "blue")):
    nodes = [
        helper.make_node("Cast", ["pixels"], ["levels"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["levels", "axes"], ["logits"], keepdims=0),
    ]
    pixels = helper.make_tensor_value_info("pixels", TensorProto.UINT8, ["n", 4, 4, 3])
    task = {"task": "image-classification", "labels": labels}
    return {
        "model.onnx": model(nodes, [pixels], ["n", 3], axes=[1, 2]),
        "task.json": json.dumps(task).encode(),
    }


def png(rgba, width=9, height=5, claimed=None):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    head = struct.pack(">IIBBBBB", *claimed or (width, height), 8, 6, 0, 0, 0)
    rows = zlib.compress((b"\0" + bytes(rgba) * width) * height)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


def predict(tenant, name, instances):
    return tenant.predict(name, {"instances": instances}).expect()["predictions"]


def test_a_text_or_a_pair_gets_a_label_and_probabilities_from_its_first_tokens(tenant):
    scores = {"good": [0, 1], "bad": [1, 0]}
    tenant.deploy_batched("texts", text_model("text-classification", ["no", "yes"], scores))
    tenant.deploy_batched("pairs", text_model("pair-classification", ["no", "yes"], scores))

    liked, disliked = predict(tenant, "texts", ["good good bad", "bad " * 8 + "good " * 100])

    assert (liked["label"], disliked["label"]) == ("yes", "no")
    assert liked["probabilities"] == pytest.approx([1 / (1 + np.e), np.e / (1 + np.e)])
    assert predict(tenant, "pairs", [{"text": "good", "text_pair": "good good"}])[0]["label"] == "no"
    assert "same number of rows" in tenant.predict(
        "pairs", {"inputs": {"text": ["a", "b"], "text_pair": ["c"]}}
    ).error(400)


def test_words_are_joined_into_entities_with_offsets_in_characters(tenant):
    scores = {"new": [0, 20, 0], "york": [0, 0, 20], "##er": [20, 0, 0]}
    tenant.deploy_batched("tags", text_model("token-classification", ["O", "B-CITY", "I-CITY"], scores))

    found, nothing = map(json.loads, predict(tenant, "tags", ["é new yorker new", ""]))

    assert nothing == [] and found == [
        {"label": "CITY", "start": 2, "end": 12, "text": "new yorker", "score": 1},
        {"label": "CITY", "start": 13, "end": 16, "text": "new", "score": 1},
    ]


def test_a_picture_of_any_size_is_taken_as_bytes_or_base64_and_a_bad_one_is_refused(tenant):
    tenant.deploy_batched("colours", colour_model())

    def encoded(file):
        return base64.b64encode(file).decode()

    files = [{"b64": encoded(png([0, 200, 0, 9]))}, encoded(png([0, 0, 200, 255], 1, 300))] * 20
    assert [it["label"] for it in predict(tenant, "colours", files)] == ["green", "blue"] * 20
    for bad in [
        b"no picture",
        png([0] * 4)[:-30],
        *(png([0] * 4, claimed=(side, side)) for side in [16000, 1 << 20]),
    ]:
        assert "JPEG or PNG" in tenant.predict("colours", {"instances": [{"b64": encoded(bad)}]}).error(400)


@pytest.mark.parametrize(
    "files, words",
    [
        (colour_model(["red"]), "has 1 labels"),
        (colour_model() | {"task.json": b'{"task": "poetry", "labels": []}'}, "task.json is not valid"),
        (
            colour_model() | {"task.json": b'{"task": "text-classification", "labels": ["a", "b", "c"]}'},
            "tokenizer.json",
        ),
        (text_model("image-classification", ["a"], {}), "one input is UINT8"),
    ],
    ids=["labels", "task", "tokenizer", "input"],
)
def test_a_task_that_does_not_suit_its_model_fails_the_deploy_with_the_cause(tenant, files, words):
    assert words in tenant.try_deploy("m", files).problem(422, "deploy_failed")
