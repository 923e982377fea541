"""Endpoints that are a tenant's own server: the two stand-ins, and llama.cpp with a small real model."""

import functools
import json
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import openai
import pytest

from support.api import multipart
from support.drivers import DRIVERS
from support.services import SCRIPTS
from support.waiting import PATIENCE, until

on_containers = pytest.mark.parametrize("driver", [DRIVERS["sandbox"], DRIVERS["kubernetes"]], indirect=True)


def upload(tenant, name, program, files=None):
    body, headers = multipart((files or {}).items())
    boundary = headers["Content-Type"].partition("boundary=")[2]
    part = f'--{boundary}\r\nContent-Disposition: form-data; name="program"\r\n\r\n{json.dumps(program)}\r\n'
    return tenant.post(f"models/{name}/versions", part.encode() + body, headers)


def try_deploy(tenant, name, program, files=None, **options):
    version = upload(tenant, name, program, files).expect(201)["version"]
    return tenant.put(f"endpoints/{name}", {"model": name, "version": version, **options})


def deploy_script(tenant, name, script, arguments, program, options):
    program = {"command": ["python3", "-u", script, *arguments]} | program
    files = {script: Path(__file__).with_name(script).read_bytes()}
    return try_deploy(tenant, name, program, files, **options).expect()


def deploy_echo(tenant, name, label="first", program=None, **options):
    return deploy_script(tenant, name, "echo_server.py", [label], program or {}, options)


def deploy_fake_llm(tenant, name, program=None, **options):
    return deploy_script(tenant, name, "openai_server.py", [], {"openai": True} | (program or {}), options)


@contextmanager
def tidied(tenant):
    """A server's fixture waits until no replica is left."""
    try:
        yield tenant
    finally:
        for name in tenant.names("endpoints"):
            tenant.delete(f"endpoints/{name}").expect(204)


def log(tenant, endpoint):
    reply = tenant.get(f"endpoints/{endpoint}/logs")
    assert reply.status == 200, reply
    return reply.text


def wait_for_log(tenant, endpoint, words):
    until(lambda: words in log(tenant, endpoint), f"{endpoint} logs {words!r}")


@contextmanager
def streamed(client, method, path, body=None, headers=None):
    """The response, to be read as it comes. Leaving hangs up."""
    with closing(client.send(method, path, body, headers).connection) as connection:
        with connection.getresponse() as response:
            assert response.status == 200, response.read()
            yield response


def openai_client(caller):
    return openai.OpenAI(
        base_url=f"{caller.server.url}/openai/v1",
        api_key=caller.key,
        max_retries=0,
        timeout=PATIENCE,
        http_client=openai.DefaultHttpxClient(trust_env=False),
    )


@functools.cache
def llama_folder():
    """It holds bin/llama-server and model.gguf."""
    result = subprocess.run([SCRIPTS / "install-llama"], capture_output=True, text=True)
    if result.returncode:
        pytest.skip(f"install-llama failed: {result.stderr.strip()}")
    return Path(result.stdout.strip())


def token_bill(tenant, since=(0, 0, 0)):
    """The requests, input tokens and output tokens on the bill, once they have stopped changing."""
    meters = tenant.meters()
    now = (int(meters.get(meter, 0)) for meter in ["requests", "input_tokens", "output_tokens"])
    return tuple(count - before for count, before in zip(now, since, strict=True))
