"""OpenAI's embeddings API gives the vectors of the model's tokenizer and ONNX Runtime, and bills tokens."""

import base64
import json
import os
import shutil
import subprocess
from decimal import Decimal
from pathlib import Path

import numpy as np
import openai
import pytest

import fetch_models
from support import encoders, models, rpc
from support.encoders import MAX_TOKENS, TEXTS, WIDTH, Judge, as_json, vectors, words
from support.servers import openai_client
from support.tensors import outputs, tensor
from support.waiting import PATIENCE

EMBEDDINGS = "/openai/v1/embeddings"
NODE = Path(__file__).parent / "node"
TINY = encoders.tiny()
JUDGE = Judge(TINY)
SENTENCES = [
    "A goose flies south for the winter.",
    "Geese migrate when it gets cold.",
    "The invoice is due on Friday, and the ledger must balance before the auditors arrive.",
    "Zażółć gęślą jaźń, 鹅 🪿",
    "a",
]


def with_tiny(tenant):
    tenant.deploy_batched("tiny", TINY)
    return tenant


@pytest.fixture(scope="module")
def shared(server):
    tenant = with_tiny(server.tenant())
    tenant.deploy("double", models.scale(2))
    return tenant


@pytest.fixture(scope="module")
def minilm(shared):
    """Deploys MiniLM straight from the links of the Hugging Face cache, and returns its judge."""
    if not (snapshot := fetch_models.minilm()):
        pytest.skip("the Hugging Face cache has no MiniLM; tests/fetch_models.py fetches it")
    shared.server.cli.acting_as(shared).ok("deploy", snapshot, "--name", "minilm")
    return Judge({path: (snapshot / path).read_bytes() for path in fetch_models.FILES}, max_tokens=512)


@pytest.fixture(scope="module")
def client(shared):
    with openai_client(shared) as client:
        yield client


@pytest.fixture
def node(shared):
    """Calls `embeddings.create` of OpenAI's Node client."""
    if not shutil.which("node") or not (NODE / "node_modules/openai").exists():
        pytest.skip("needs node, and `npm ci` in tests/node")

    def create(**request):
        variables = {"OPENAI_BASE_URL": f"{shared.server.url}/openai/v1", "OPENAI_API_KEY": shared.key}
        command = ["node", NODE / "embed.js", json.dumps(request)]
        environment = {"PATH": os.environ["PATH"]} | variables
        return json.loads(subprocess.check_output(command, env=environment, timeout=PATIENCE))

    return create


@pytest.mark.parametrize("options", [{}, {"encoding_format": "float"}], ids=["default", "float"])
def test_the_python_client_gets_minilms_vectors(client, minilm, options):
    reply = client.embeddings.create(model="minilm", input=SENTENCES, user="anyone", **options)

    found = np.array([item.embedding for item in reply.data])
    minilm.check(found, SENTENCES)
    assert found[0] @ found[1] > 0.4 > found[0] @ found[2]
    assert reply.usage.prompt_tokens == reply.usage.total_tokens == minilm.tokens(SENTENCES)


def test_minilm_reads_512_tokens_although_its_tokenizer_file_says_128(shared, minilm):
    texts = [" ".join(SENTENCES * 15), "short"]

    reply = shared.embed("minilm", texts)

    minilm.check(vectors(reply), texts)
    assert reply.expect()["usage"]["prompt_tokens"] == 512 + 3


def test_case_15_the_node_client_gets_full_length_vectors_without_naming_a_format(node, minilm):
    unnamed, floats = (
        np.float32([item["embedding"] for item in node(model="minilm", input=SENTENCES, **options)["data"]])
        for options in [{}, {"encoding_format": "float"}]
    )

    assert unnamed.shape == (len(SENTENCES), 384)
    np.testing.assert_allclose(unnamed, floats, atol=1e-6)
    minilm.check(unnamed, SENTENCES)


def test_the_node_client_throws_its_own_error_with_the_reason(node):
    refusal = node(model="absent", input="a goose")

    assert refusal["thrown"] == "NotFoundError" and "absent" in refusal["message"]


def test_the_python_client_raises_its_own_errors_with_the_reason(client):
    with pytest.raises(openai.NotFoundError) as missing:
        client.embeddings.create(model="absent", input="a goose")
    with pytest.raises(openai.BadRequestError) as unfit:
        client.embeddings.create(model="double", input="a goose")
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").embeddings.create(model="tiny", input="a goose")

    assert "absent" in missing.value.body["message"]
    assert "embedding" in unfit.value.body["message"] and unfit.value.type == "invalid_request_error"


def test_the_models_are_the_embedding_endpoints_that_the_key_may_use(tenant):
    for name in ["first", "second"]:
        tenant.deploy(name, TINY)
    tenant.deploy("double", models.scale(2))
    narrow, viewer = tenant.new_key(scopes=["infer:second"]), tenant.new_key(role="viewer")

    for caller, names in [(tenant, ["first", "second"]), (viewer, ["first", "second"]), (narrow, ["second"])]:
        with openai_client(caller) as client:
            listed = {model.id: model for model in client.models.list()}
            assert sorted(listed) == names
            assert client.models.retrieve("second") == listed["second"]
    # The client builds its objects without checking them.
    openai.types.Model.model_validate(tenant.get("/openai/v1/models/first").expect(), strict=True)
    assert tenant.get("/openai/v1/models").expect()["object"] == "list"
    tenant.get("/openai/v1/models/absent").openai_error(404)


def test_a_reply_has_openais_fields_and_floats_by_default(shared):
    reply = shared.embed("tiny", "a goose")

    (vector,) = vectors(reply)
    assert reply.expect() == {
        "object": "list",
        "model": "tiny",
        "data": [{"object": "embedding", "index": 0, "embedding": vector}],
        "usage": {"prompt_tokens": 4, "total_tokens": 4},
    }
    JUDGE.check([vector], ["a goose"])


def test_base64_holds_the_same_floats(shared):
    floats, encoded = (vectors(shared.embed("tiny", TEXTS, encoding_format=f)) for f in ["float", "base64"])

    assert [base64.b64decode(text, validate=True) for text in encoded] == [
        np.array(v, "<f4").tobytes() for v in floats
    ]


def test_null_stands_for_an_option_that_is_left_out(shared):
    JUDGE.check(vectors(shared.embed("tiny", TEXTS, encoding_format=None, dimensions=None, user=None)), TEXTS)


def test_the_models_own_token_ids_stand_for_their_text(client):
    ids = [JUDGE.ids(text) for text in TEXTS]

    one, several = (client.embeddings.create(model="tiny", input=given) for given in [ids[0], ids])

    JUDGE.check([item.embedding for item in one.data + several.data], TEXTS[:1] + TEXTS)
    assert (one.usage.prompt_tokens, several.usage.prompt_tokens) == (len(ids[0]), JUDGE.tokens(TEXTS))


@pytest.mark.parametrize("dimensions", [1, 3, WIDTH])
def test_dimensions_cuts_a_vector_and_normalises_it_again(client, dimensions):
    reply = client.embeddings.create(model="tiny", input=TEXTS, dimensions=dimensions)

    expected = [encoders.normalised(JUDGE.vector(text)[:dimensions]) for text in TEXTS]
    np.testing.assert_allclose([item.embedding for item in reply.data], expected, atol=1e-5)


def test_2048_inputs_of_mixed_length_come_back_in_order_as_one_request(tenant):
    texts = [words(1 + n * 7 % 29) for n in range(2048)]

    JUDGE.check(vectors(with_tiny(tenant).embed("tiny", texts)), texts)

    assert tenant.bill() == {"requests": 1, "tokens": JUDGE.tokens(texts)}


@pytest.mark.parametrize("pooling", encoders.POOLINGS)
def test_pooling_follows_the_models_file_and_ignores_padding(tenant, pooling):
    files = encoders.tiny(pooling)
    tenant.deploy("m", files)

    Judge(files, pooling).check(vectors(tenant.embed("m", TEXTS)), TEXTS)


def test_an_encoder_may_lack_token_types_and_lie_beside_its_tokenizer(tenant):
    files = encoders.tiny(token_types=False)
    tenant.deploy("m", {path.removeprefix("onnx/"): content for path, content in files.items()})

    Judge(files).check(vectors(tenant.embed("m", TEXTS)), TEXTS)


@pytest.mark.parametrize(
    ("changes", "limit"),
    [
        pytest.param({}, MAX_TOKENS, id="tokenizer_config"),
        pytest.param(
            {"sentence_bert_config.json": as_json(max_seq_length=12)}, 12, id="sentence_bert_config"
        ),
        pytest.param({"tokenizer.json": encoders.tokenizer(padded=True)}, MAX_TOKENS, id="padding tokenizer"),
    ],
)
def test_long_text_is_cut_to_the_models_limit_and_only_what_is_read_is_billed(tenant, changes, limit):
    tenant.deploy("m", TINY | changes)
    texts = [words(count) for count in [1, limit - 2, limit - 1, 5000]]

    reply = tenant.embed("m", texts)

    Judge(TINY, max_tokens=limit).check(vectors(reply), texts)
    assert reply.expect()["usage"]["total_tokens"] == tenant.bill()["tokens"] == 3 + 3 * limit


def test_a_tokenizer_config_that_sets_no_real_limit_is_accepted(tenant):
    # What `transformers` writes when it knows of none.
    tenant.deploy("m", TINY | {"tokenizer_config.json": as_json(model_max_length=int(1e30))})

    JUDGE.check(vectors(tenant.embed("m", TEXTS)), TEXTS)


@pytest.mark.parametrize(
    ("changes", "word"),
    [
        pytest.param({"tokenizer.json": b'{"model": 1}'}, "tokenizer.json", id="broken tokenizer"),
        pytest.param({"1_Pooling/config.json": b"{"}, "1_Pooling/config.json", id="broken pooling"),
        pytest.param(
            {"1_Pooling/config.json": as_json(pooling_mode_weightedmean_tokens=True)},
            "pooling",
            id="other pooling",
        ),
    ],
)
def test_a_folder_that_cannot_give_the_right_vectors_is_refused_with_the_reason(tenant, changes, word):
    with_tiny(tenant)

    assert word.lower() in tenant.try_deploy("tiny", TINY | changes).problem(422, "deploy_failed").lower()

    JUDGE.check(vectors(tenant.embed("tiny", TEXTS)), TEXTS)


def test_the_other_protocols_take_text_and_give_the_same_vectors_and_bill(tenant):
    metadata = with_tiny(tenant).get("/v2/models/tiny").expect()

    assert metadata["inputs"] == [{"name": "text", "datatype": "BYTES", "shape": [-1]}]
    assert metadata["outputs"] == [{"name": "embedding", "datatype": "FP32", "shape": [-1, WIDTH]}]
    JUDGE.check(
        outputs(tenant.infer("tiny", {"inputs": [tensor(TEXTS, "BYTES", "text")]}))["embedding"], TEXTS
    )
    JUDGE.check(tenant.predict("tiny", {"instances": TEXTS}).expect()["predictions"], TEXTS)
    with rpc.Rpc(tenant) as caller:
        JUDGE.check(
            rpc.outputs(caller.infer(rpc.request("tiny", TEXTS, "BYTES", "text")))["embedding"], TEXTS
        )
    assert tenant.bill() == {"requests": 3, "tokens": 3 * JUDGE.tokens(TEXTS)}


def test_requests_that_share_a_batch_get_their_own_vectors_tokens_and_failures(tenant):
    calls = [[words(1 + (5 * n + row) % 28) for row in range(1 + n % 3)] for n in range(12)]
    given = [[JUDGE.ids(text) for text in texts] if n % 4 == 3 else texts for n, texts in enumerate(calls)]
    given.insert(6, [2, 999, 3])

    replies = with_tiny(tenant).infer_together(
        "tiny", [{"model": "tiny", "input": x} for x in given], EMBEDDINGS
    )

    replies.pop(6).openai_error(400)
    for reply, texts in zip(replies, calls, strict=True):
        JUDGE.check(vectors(reply), texts)
        assert reply.expect()["usage"]["prompt_tokens"] == JUDGE.tokens(texts)
    assert tenant.metrics("tiny")["largest_run_rows"] > 3
    assert tenant.bill() == {"requests": 12, "tokens": sum(map(JUDGE.tokens, calls))}


# Changes to a good request, or a whole body; and what the refusal must mention.
MISTAKES = {
    "not JSON": (b"input=goose", ""),
    "no model": (b'{"input": "a goose"}', "model"),
    "no input": (b'{"model": "tiny"}', "input"),
    "half a surrogate pair": (rb'{"model": "tiny", "input": "\ud83e"}', ""),
    "not an embedding endpoint": ({"model": "double"}, "double"),
    "empty text": ({"input": ""}, "empty"),
    "empty list": ({"input": []}, "input"),
    "empty text in a list": ({"input": ["a goose", ""]}, "empty"),
    "empty list of ids": ({"input": [[2, 3], []]}, "empty"),
    "too many inputs": ({"input": ["a"] * 2049}, "048"),
    "a number": ({"input": 7}, "input"),
    "text among ids": ({"input": [2, "goose"]}, "input"),
    "negative id": ({"input": [2, -1, 3]}, ""),
    "fractional id": ({"input": [2, 4.5, 3]}, ""),
    "id beyond the vocabulary": ({"input": [2, len(encoders.VOCABULARY), 3]}, str(len(encoders.VOCABULARY))),
    "id beyond 32 bits": ({"input": [2, 2**32 + 4, 3]}, ""),
    "unknown format": ({"encoding_format": "hex"}, "encoding_format"),
    "no dimensions": ({"dimensions": 0}, "dimensions"),
    "too many dimensions": ({"dimensions": WIDTH + 1}, "dimensions"),
}


def make(tenant, mistake):
    body = mistake if isinstance(mistake, bytes) else {"model": "tiny", "input": "a goose"} | mistake
    return tenant.post(EMBEDDINGS, body)


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_gets_a_400_in_openais_shape(shared, name):
    mistake, word = MISTAKES[name]

    assert word in make(shared, mistake).openai_error(400)


def test_mistakes_are_not_billed(shared):
    before = shared.bill()

    assert {make(shared, mistake).status for mistake, _ in MISTAKES.values()} == {400}

    assert shared.bill() == before


def test_unknown_routes_and_methods_fail_in_openais_shape(shared):
    shared.post("/openai/v1/nothing", {}).openai_error(404)
    shared.get(EMBEDDINGS).openai_error(405)


def test_tokens_are_priced_beside_requests_and_survive_a_kill(start_server, database_url):
    server = start_server(database_url=database_url)
    tenant = with_tiny(server.prepaid_tenant("10.00", price="0.01", tokens="0.001"))
    assert [line["meter"] for line in tenant.get("usage").expect()["items"]] == ["requests"]

    tenant.embed("tiny", [words(1), words(10)]).expect()
    server.kill()
    server.start()
    tenant.embed("tiny", words(4)).expect()

    server.settle()
    assert tenant.get("usage").expect()["items"][:2] == [
        {"meter": "requests", "quantity": "2", "amount": "0.02"},
        {"meter": "tokens", "quantity": "21", "amount": "0.021"},
    ]
    assert tenant.balance() == Decimal("9.959")


@pytest.mark.parametrize("text", ["a", "a a a a a a", words(MAX_TOKENS)], ids=["one", "dense", "long"])
def test_simultaneous_calls_never_overdraw_credit_with_tokens(server, text):
    tenant = with_tiny(server.prepaid_tenant("2.00", price="0", tokens="0.01"))

    # No call can finish, so all compete for the credit. Those that follow use up what was held in vain.
    replies = tenant.infer_together("tiny", [{"model": "tiny", "input": text}] * 80, EMBEDDINGS)
    replies += [tenant.embed("tiny", text) for _ in range(80)]

    assert {reply.status for reply in replies} == {200, 402}
    tokens = sum(reply.expect()["usage"]["total_tokens"] for reply in replies if reply.status == 200)
    assert tenant.bill()["tokens"] == tokens
    assert 0 <= tenant.balance() == 2 - Decimal("0.01") * tokens < 1


def test_a_request_whose_tokens_cost_more_than_the_credit_is_refused_whole(server):
    tenant = with_tiny(server.prepaid_tenant("1.00", price="0", tokens="0.01"))

    for given in [["a"] * 34, [JUDGE.ids("a")] * 34]:
        assert "credit" in tenant.embed("tiny", given).openai_error(402)
    tenant.embed("tiny", "a").expect()

    assert tenant.bill() == {"requests": 1, "tokens": 3}


def test_text_that_grows_when_it_is_normalised_does_not_overdraw_credit(server):
    tenant = server.prepaid_tenant("0.10", price="0", tokens="0.01")
    growing = json.loads(TINY["tokenizer.json"])
    growing["normalizer"] = {"type": "Replace", "pattern": {"String": "a"}, "content": words(20)}
    tenant.deploy("m", TINY | {"tokenizer.json": as_json(**growing)})

    # One byte, and 22 tokens.
    reply = tenant.embed("m", "a")

    assert reply.status in [200, 402]
    server.settle()
    assert tenant.balance() >= 0
