"""OpenAI's chat and completions and their bill, on a fake server. `test_chat_llama.py` has a real one."""

import json
from contextlib import ExitStack
from decimal import Decimal

import openai
import pytest

from support import models
from support.drivers import only_on
from support.servers import (
    deploy_fake_llm,
    log,
    on_containers,
    openai_client,
    streamed,
    tidied,
    token_bill,
    wait_for_log,
)
from support.tensors import request
from support.waiting import until

# OpenAI's client calls completions deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

CHAT, COMPLETIONS = "/openai/v1/chat/completions", "/openai/v1/completions"
WORDS = "one two three four five"
MESSAGES = [{"role": "system", "content": "Repeat this."}, {"role": "user", "content": WORDS}]
in_sandbox = only_on("sandbox")


@pytest.fixture(scope="module")
def shared(cloud):
    """A tenant with the endpoint `llm`."""
    with tidied(cloud.tenant()) as tenant:
        deploy_fake_llm(tenant, "llm", {"max_tokens": 50})
        yield tenant


@pytest.fixture
def client(shared):
    with openai_client(shared) as client:
        yield client


@pytest.fixture
def billed(shared):
    """Gives the requests, input tokens and output tokens that the test has added to the bill."""
    before = token_bill(shared)
    return lambda: token_bill(shared, since=before)


def chat(fake=None, **fields):
    return {"model": "llm", "messages": MESSAGES, "fake": fake or {}, **fields}


def events(reply):
    assert reply.status == 200 and reply.headers["Content-Type"].startswith("text/event-stream"), reply
    data = [line.removeprefix("data: ") for line in reply.text.splitlines() if line.startswith("data: ")]
    return [it if it == "[DONE]" else json.loads(it) for it in data]


def read_until(response, words):
    while words.encode() not in (line := response.readline()):
        assert line, f"the stream ended without {words!r}"


def chunk(index, delta, reason=None):
    choice = {"index": index, "delta": delta, "finish_reason": reason}
    return {"id": "a", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}


@on_containers
def test_a_chat_is_answered_whole_or_streamed_and_billed_by_the_servers_count(client, billed):
    whole = client.chat.completions.create(model="llm", messages=MESSAGES)
    chunks = list(client.chat.completions.create(model="llm", messages=MESSAGES, stream=True))

    (choice,) = whole.choices
    assert (choice.message.role, choice.message.content, choice.finish_reason) == ("assistant", WORDS, "stop")
    assert (whole.object, whole.usage.prompt_tokens, whole.usage.completion_tokens) == (
        "chat.completion",
        7,
        5,
    )
    assert "".join(it.choices[0].delta.content or "" for it in chunks) == WORDS
    assert {it.model for it in [whole, *chunks]} == {"llm"}
    assert not any(it.usage for it in chunks)
    assert billed() == (2, 14, 10)


@in_sandbox
def test_a_stream_ends_with_its_usage_if_that_was_asked_for(shared):
    reply = shared.post(CHAT, chat(stream=True, stream_options={"include_usage": True}, max_tokens=2))

    *_, finish, count, done = events(reply)
    assert (finish["choices"][0]["finish_reason"], count["choices"], done) == ("length", [], "[DONE]")
    assert count["usage"].items() >= {"prompt_tokens": 7, "completion_tokens": 2, "total_tokens": 9}.items()


@in_sandbox
def test_each_choice_of_each_prompt_is_joined_by_itself(client, billed):
    whole = client.completions.create(model="llm", prompt=["a b c", "d"], n=2, max_tokens=2)

    found = [(it.index, it.text, it.finish_reason) for it in whole.choices]
    assert found == [(0, "a b", "length"), (1, "a b", "length"), (2, "d", "stop"), (3, "d", "stop")]
    assert (whole.object, billed()) == ("text_completion", (1, 4, 6))


@in_sandbox
def test_tool_calls_in_interleaved_pieces_are_joined(shared):
    def call(index, arguments, name=None):
        first = {"id": f"call-{index}", "type": "function"} if name else {}
        function = {"arguments": arguments} | ({"name": name} if name else {})
        return chunk(0, {"tool_calls": [{"index": index, "function": function, **first}]})

    pieces = [
        chunk(0, {"role": "assistant", "content": None}),
        chunk(1, {"role": "assistant", "content": "No"}),
        call(0, '{"city"', "weather"),
        call(1, "", "time"),
        chunk(1, {"content": " need"}, "stop"),
        call(0, ': "Oslo"}'),
        call(1, "{}"),
        chunk(0, {}, "tool_calls"),
        "[DONE]",
    ]

    calling, talking = shared.post(CHAT, chat({"events": pieces}, n=2)).expect()["choices"]

    assert [(it["id"], it["function"]) for it in calling["message"]["tool_calls"]] == [
        ("call-0", {"name": "weather", "arguments": '{"city": "Oslo"}'}),
        ("call-1", {"name": "time", "arguments": "{}"}),
    ]
    assert (calling["finish_reason"], calling["message"].get("content")) == ("tool_calls", None)
    assert (talking["finish_reason"], talking["message"]["content"]) == ("stop", "No need")


@in_sandbox
def test_the_server_gets_the_clients_options_a_maximum_and_no_credential(shared):
    reply = shared.post(CHAT, chat({"show": True}, temperature=0.5, top_k=3), {"Cookie": "private"})

    shown = reply.expect()["choices"][0]["message"]["content"]
    asked = json.loads(shown)["request"]
    assert asked.items() >= {"messages": MESSAGES, "temperature": 0.5, "top_k": 3, "stream": True}.items()
    assert (asked.get("max_completion_tokens") or asked["max_tokens"]) == 50
    assert shared.key not in shown and "private" not in shown


@in_sandbox
def test_the_endpoint_is_listed_as_a_model_and_has_no_way_in_that_counts_no_tokens(shared, client):
    shared.deploy("double", models.scale(2))

    assert [it.id for it in client.models.list()] == [client.models.retrieve("llm").id] == ["llm"]
    shared.post("/servers/llm/v1/chat/completions", chat()).error(400)
    shared.infer("llm", request([[1, 2]])).error(400)
    shared.embed("llm", "a goose").openai_error(400)
    shared.post(CHAT, chat(model="double")).openai_error(400)
    shared.post(CHAT, chat(model="absent")).openai_error(404)


@in_sandbox
def test_a_senseless_request_is_refused_and_free(shared, billed):
    changes = [{"model": None}, {"messages": None}, {"messages": "hello"}, {"stream": "yes"}]
    changes += [{field: value} for field in ["max_tokens", "n"] for value in [0, -1, 1.5, "2", 1 << 64]]

    for body in [b"", b"{", b"[]", *(chat(**change) for change in changes)]:
        assert (reply := shared.post(CHAT, body)).status == 400, body
        reply.openai_error(400)
    shared.post(COMPLETIONS, {"model": "llm"}).openai_error(400)

    assert billed() == (0, 0, 0)


@in_sandbox
def test_a_server_that_answers_in_plain_json_serves_both_kinds_of_client(shared, client, billed):
    whole = shared.post(CHAT, chat({"plain": True})).expect()
    chunks = client.chat.completions.create(
        model="llm", messages=MESSAGES, stream=True, extra_body={"fake": {"plain": True}}
    )

    assert (whole["model"], whole["choices"][0]["message"]["content"]) == ("llm", WORDS)
    assert "".join(it.choices[0].delta.content or "" for it in chunks) == WORDS
    assert billed() == (2, 14, 10)


@in_sandbox
def test_a_server_that_counts_nothing_is_billed_by_its_chunks_and_the_requests_size(shared, billed):
    body = json.dumps(chat({"usage": False})).encode()

    shared.post(CHAT, body).expect()

    assert billed() == (1, pytest.approx(len(body) / 4, abs=1), 5)


@in_sandbox
def test_a_server_that_ignores_the_maximum_is_cut_off_there(shared, billed):
    fake = {"endless": True, "usage": "running"}

    whole = shared.post(CHAT, chat(fake, max_tokens=8, user="whole")).expect()
    *chunks, done = events(shared.post(CHAT, chat(fake, max_tokens=8, user="streamed", stream=True)))

    assert whole["choices"][0]["finish_reason"] == chunks[-1]["choices"][0]["finish_reason"] == "length"
    assert done == "[DONE]"
    for user in ["whole", "streamed"]:
        wait_for_log(shared, "llm", f"hung up on {user}")
    assert billed() == (2, 14, 16)


@in_sandbox
@pytest.mark.parametrize("stream", [False, True])
def test_the_servers_own_refusal_is_passed_on_and_free(shared, billed, stream):
    assert "the fake refuses" in shared.post(CHAT, chat({"status": 400}, stream=stream)).openai_error(400)
    assert shared.post(CHAT, chat({"status": 500}, stream=stream)).status >= 500
    assert billed() == (0, 0, 0)


@in_sandbox
def test_a_stream_that_goes_wrong_is_an_error_and_free(shared, client, billed):
    start = chunk(0, {"role": "assistant", "content": "one"})
    faults = [
        {"break_after": 2},
        {"flood": True},
        {"events": []},
        {"events": [start]},
        {"events": [start, "{not json", "[DONE]"]},
        {"events": [start, {"error": {"message": "out of memory"}}, "[DONE]"]},
    ]

    for fake in faults:
        assert (reply := shared.post(CHAT, chat(fake))).status >= 500, fake
        reply.openai_error(reply.status)
        with pytest.raises(openai.APIError) as raised:
            extra = {"fake": fake}
            list(
                client.chat.completions.create(model="llm", messages=MESSAGES, stream=True, extra_body=extra)
            )
        assert raised.value.body["message"], fake

    assert billed() == (0, 0, 0)


@on_containers
def test_a_client_that_hangs_up_stops_the_server_and_pays_for_what_was_produced(shared, billed):
    body = chat({"hold_after": 3, "usage": "running"}, stream=True, user="leaver")

    # The server makes no more until the hang-up, so the gateway cannot have held these back.
    with streamed(shared, "POST", CHAT, body, {"Accept-Encoding": "gzip"}) as response:
        read_until(response, "three")

    wait_for_log(shared, "llm", "hung up on leaver")
    assert billed() == (1, 7, 3)


@in_sandbox
@pytest.mark.parametrize(("produced", "bill"), [(0, (0, 0, 0)), (3, (1, 7, 3))])
def test_a_client_that_wanted_no_stream_also_stops_the_server_by_leaving(shared, billed, produced, bill):
    user = f"after-{produced}"
    pending = shared.send("POST", CHAT, chat({"hold_after": produced, "usage": "running"}, user=user))
    wait_for_log(shared, "llm", f"holding {user}")

    pending.connection.close()

    wait_for_log(shared, "llm", f"hung up on {user}")
    assert billed() == bill


@in_sandbox
def test_credit_is_held_for_each_streams_maximum_and_what_it_leaves_comes_back(cloud):
    with tidied(cloud.prepaid_tenant("2.50", "0", output_tokens="0.01")) as tenant, ExitStack() as streams:
        deploy_fake_llm(tenant, "llm")
        held = chat({"hold_after": 3, "usage": "running"}, stream=True, max_tokens=100)
        for _ in range(2):
            read_until(streams.enter_context(streamed(tenant, "POST", CHAT, held)), "three")

        tenant.post(CHAT, chat(max_tokens=51)).openai_error(402)
        tenant.post(CHAT, chat(max_tokens=26, n=2)).openai_error(402)
        tenant.post(CHAT, chat(max_tokens=50)).expect()
        streams.close()

        until(lambda: log(tenant, "llm").count("hung up") == 2, "both streams have ended")
        assert (token_bill(tenant), tenant.balance()) == ((3, 21, 11), Decimal("2.39"))
        tenant.post(CHAT, chat(max_tokens=239)).expect()
        assert cloud.differences() == []


@in_sandbox
def test_a_count_beyond_the_reservation_is_billed_as_far_as_the_credit_goes(cloud):
    def counted(tokens):
        return chat({"usage": {"prompt_tokens": tokens, "completion_tokens": 5}}, max_tokens=5)

    with tidied(cloud.prepaid_tenant("10", "0", input_tokens="0.001")) as tenant:
        deploy_fake_llm(tenant, "llm")

        tenant.post(CHAT, counted(4000)).expect()
        assert (token_bill(tenant), tenant.balance()) == ((1, 4000, 5), 6)
        tenant.post(CHAT, counted(1 << 62))
        cloud.settle()
        assert 0 <= tenant.balance() < 6


@in_sandbox
def test_tokens_per_minute_count_what_is_reserved_until_it_is_given_back(cloud, shared, cli):
    with tidied(cloud.tenant(tokens_per_minute=600)) as tenant:
        deploy_fake_llm(tenant, "llm")
        # Each reserves ten minutes' worth.
        for _ in range(3):
            tenant.post(CHAT, chat(max_tokens=6000)).expect()

        tenant.post(CHAT, chat({"endless": True}, max_tokens=3000)).expect()

        reply = tenant.post(CHAT, chat())
        assert "tokens" in reply.openai_error(429) and int(reply.headers["Retry-After"]) > 1
        shared.post(CHAT, chat()).expect()
        cli.acting_as(cloud.operator).ok("tenants", "update", tenant.name, "--tokens-per-minute", "none")
        tenant.post(CHAT, chat()).expect()
        assert tenant.billed() == 5


@in_sandbox
def test_the_standard_plan_prices_both_kinds_of_token(shared):
    shared.post(CHAT, chat()).expect()
    shared.server.settle()

    lines = {line["meter"]: line for line in shared.get("usage").expect()["items"]}
    for meter, price in [("input_tokens", "0.0000001"), ("output_tokens", "0.0000004")]:
        assert Decimal(lines[meter]["amount"]) == Decimal(lines[meter]["quantity"]) * Decimal(price)
