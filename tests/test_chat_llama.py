"""OpenAI's Python client, a real llama.cpp server and SmolLM2-135M-Instruct."""

import itertools
import re
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import openai
import pytest

from support.cli import Cli
from support.drivers import Sandbox
from support.servers import llama_folder, log, openai_client, tidied, token_bill
from support.waiting import until

# OpenAI's client calls completions deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

QUESTION = {"messages": [{"role": "user", "content": "What is the capital of France?"}]}
GREEDY = {"model": "smol", "temperature": 0}
# The model never ends by itself.
ENDLESS = {"extra_body": {"ignore_eos": True}}


@pytest.fixture(scope="module")
def owner(executable, tmp_path_factory):
    """A prepaid tenant who pays a cent for each token of output, and deployed only the GGUF file."""
    cli = Cli(executable, tmp_path_factory.mktemp("server"))
    with Sandbox(cli, sandbox_paths=llama_folder()) as cloud:
        with tidied(cloud.prepaid_tenant("100", "0", output_tokens="0.01")) as tenant:
            cli.acting_as(tenant).ok("deploy", llama_folder() / "model.gguf", "--name", "smol")
            yield tenant


@pytest.fixture
def client(owner):
    with openai_client(owner) as client:
        yield client


@pytest.fixture
def billed(owner):
    before = token_bill(owner)
    return lambda: token_bill(owner, since=before)


def generated(owner, earlier, tasks):
    """The output that llama.cpp itself logs for the tasks since `earlier`, past the gateway's accounting."""

    def counts():
        found = re.findall(r"(?<!prompt) eval time = .*? / +(\d+) tokens", log(owner, "smol")[len(earlier) :])
        return len(found) == tasks and [int(it) for it in found]

    return sum(until(counts, "llama.cpp has logged each task"))


def test_a_streamed_chat_and_a_whole_one_agree_and_are_billed_as_llama_cpp_counts(owner, client, billed):
    earlier, asked = log(owner, "smol"), QUESTION | GREEDY | {"max_tokens": 7}

    *chunks, last = client.chat.completions.create(
        **asked, stream=True, stream_options={"include_usage": True}
    )
    # Its prompt is in llama.cpp's cache by now, and counts all the same.
    whole = client.chat.completions.create(**asked)

    text = "".join(it.choices[0].delta.content or "" for it in chunks)
    assert text == whole.choices[0].message.content == "The capital of France is Paris."
    assert {it.model for it in [*chunks, last, whole]} == {"smol"}
    assert {(it.usage.prompt_tokens, it.usage.completion_tokens) for it in [last, whole]} == {(37, 7)}
    assert billed() == (2, 74, generated(owner, earlier, 2))


def test_a_streamed_completion_and_a_whole_one_agree(client, billed):
    asked = GREEDY | {"prompt": "one, two, three,", "max_tokens": 4}

    chunks = list(client.completions.create(**asked, stream=True))
    whole = client.completions.create(**asked)

    assert "".join(it.choices[0].text for it in chunks) == whole.choices[0].text == " four, five,"
    assert chunks[-1].choices[0].finish_reason == whole.choices[0].finish_reason == "length"
    assert not any(it.usage for it in chunks)
    assert (whole.usage.prompt_tokens, whole.usage.completion_tokens, billed()) == (6, 4, (2, 12, 8))


def test_every_choice_is_billed_though_llama_cpp_counts_each_apart(owner, client, billed):
    earlier = log(owner, "smol")

    chat = client.chat.completions.create(**QUESTION | GREEDY, n=2, max_tokens=3)
    texts = client.completions.create(**GREEDY, prompt=["Once upon a time", "The sky"], n=2, max_tokens=2)

    assert [it.message.content for it in chat.choices] == ["The capital of"] * 2
    assert [it.index for it in texts.choices] == [0, 1, 2, 3]
    assert [(it.usage.prompt_tokens, it.usage.completion_tokens) for it in [chat, texts]] == [(37, 6), (6, 8)]
    assert billed() == (2, 43, generated(owner, earlier, 6))


def test_llama_cpps_own_names_for_the_limits_do_not_get_past_the_reservation(owner, client, billed):
    earlier = log(owner, "smol")

    client.chat.completions.create(
        **QUESTION | GREEDY, max_tokens=2, extra_body={"n_predict": 20, "n_cmpl": 2}
    )

    assert billed() == (1, 37, 2) and generated(owner, earlier, 1) == 2


def test_a_prompt_beyond_the_context_is_refused_and_free(client, billed):
    with pytest.raises(openai.BadRequestError, match="context"):
        client.completions.create(**GREEDY, prompt="a b " * 5000, max_tokens=1)

    assert billed() == (0, 0, 0)


def test_a_client_that_hangs_up_stops_the_generation_and_pays_for_what_was_produced(owner, client, billed):
    earlier = log(owner, "smol")

    with client.chat.completions.create(
        **QUESTION | GREEDY | ENDLESS, max_tokens=4000, stream=True
    ) as stream:
        assert len(list(itertools.islice((it for it in stream if it.choices[0].delta.content), 5))) == 5

    def stopped():
        return re.search(r"stop processing: n_tokens = (\d+)", log(owner, "smol")[len(earlier) :])

    held = int(until(stopped, "llama.cpp has stopped")[1])
    requests, read, written = billed()
    # It holds the prompt, and all of its output but the last token.
    assert (requests, read) == (1, 37) and 5 <= written <= held - 37 + 1 < 4000


def test_concurrent_streams_cannot_overspend_a_prepaid_balance(owner):
    cloud = owner.server
    with tidied(cloud.prepaid_tenant("0.70", "0", output_tokens="0.01")) as tenant:
        cloud.cli.acting_as(tenant).ok("deploy", llama_folder() / "model.gguf", "--name", "smol")

        def tokens_received(_):
            options = {"max_tokens": 20, "stream": True, "stream_options": {"include_usage": True}}
            try:
                *_, last = client.chat.completions.create(**QUESTION | GREEDY | ENDLESS | options)
            except openai.APIStatusError as refusal:
                assert refusal.status_code == 402
                return 0
            return last.usage.completion_tokens

        with openai_client(tenant) as client, ThreadPoolExecutor(12) as pool:
            received = sorted(pool.map(tokens_received, range(12)))

        assert received == [0] * 9 + [20] * 3
        assert (token_bill(tenant), tenant.balance()) == ((3, 111, 60), Decimal("0.10"))
        assert cloud.differences() == []
