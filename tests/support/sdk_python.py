"""The Python package from its source, and one way to call both of its clients."""

import asyncio
import inspect
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
SDK = REPOSITORY / "sdk/python"
sys.path.insert(0, str(SDK / "src"))

import anser  # noqa: E402

errors = anser.errors


class Blocking:
    """An asynchronous object, called as its synchronous twin is."""

    def __init__(self, target, runner):
        self.target, self.runner = target, runner

    def __getattr__(self, name):
        found = getattr(self.target, name)
        if name == "api":
            return Blocking(found, self.runner)
        return (lambda *args, **kwargs: self.finish(found(*args, **kwargs))) if callable(found) else found

    def finish(self, result):
        if inspect.isasyncgen(result):
            return self.iterate(result)
        return self.runner.run(result) if inspect.iscoroutine(result) else result

    def iterate(self, generator):
        async def step():
            return await anext(generator, self)

        while (item := self.runner.run(step())) is not self:
            yield item


@pytest.fixture(params=["sync", "async"])
def connect(request, monkeypatch, tmp_path):
    """Makes clients of each kind, which know nothing of the user's own settings."""
    forget_settings(monkeypatch, tmp_path)
    with ExitStack() as stack:
        runner = stack.enter_context(asyncio.Runner())

        def create(caller, via=None, **options):
            options = {"url": (via or caller.server).url, "api_key": caller.key} | options
            if request.param == "sync":
                return stack.enter_context(anser.Client(**options))
            client = Blocking(anser.AsyncClient(**options), runner)
            stack.callback(client.aclose)
            return client

        yield create


@pytest.fixture
def waits(monkeypatch):
    """The seconds that clients would have slept. They hardly do."""
    found, sleep = [], anser._sync_tools.sleep

    def note(seconds):
        found.append(seconds)
        return 0.01

    monkeypatch.setattr(anser._sync_tools, "sleep", lambda seconds: sleep(note(seconds)))
    monkeypatch.setattr(anser._async_tools, "sleep", lambda seconds: asyncio.sleep(note(seconds)))
    return found


def forget_settings(monkeypatch, folder):
    for name in ["ANSER_URL", "ANSER_API_KEY", "ANSER_TENANT"]:
        monkeypatch.delenv(name, raising=False)
    # Where the `cli` fixture keeps its profile.
    monkeypatch.setenv("XDG_CONFIG_HOME", str(folder / "config"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(folder / "gitconfig"))
