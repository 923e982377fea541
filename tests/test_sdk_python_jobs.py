"""The Python clients' jobs, logs and tunnels."""

import asyncio
import io
import os
import subprocess
import tarfile
from contextlib import closing

import pytest

from support import sdk_python
from support.drivers import only_on
from support.sdk_python import anser, errors
from support.sdk_python_proxy import Proxy, add_fields, cut_reply, refuse
from support.waiting import PATIENCE
from support.workloads import HOLD, MIB, SMALL, SMALL_FLAGS, Workload, new_workspace, submit

connect, waits = sdk_python.connect, sdk_python.waits
in_sandbox = only_on("sandbox")

PROJECT = {
    ".gitignore": b"*.log\n!keep.log\n/top\nbuild/\ncache/**\n!cache/kept\n"
    b"#note\n\\#draft  \n[ab].tmp\nx/**/y\r\n",
    "src/.gitignore": b"!debug.log\n*.bin\n",
    "only/.gitignore": b"*\n!*/\n!*.py\n",
    **dict.fromkeys(["a.log", "keep.log", "top", "#note", "#draft", "a.tmp", "c.tmp", ".env", "é.txt"], b"x"),
    **dict.fromkeys(["src/top", "src/build", "src/debug.log", "src/.b.log", "src/w.bin", "w.bin"], b"x"),
    **dict.fromkeys(
        ["build/keep.log", "build/out", "cache/kept", "cache/lost", "x/y", "x/1/2/y", "x/z"], b"x"
    ),
    **dict.fromkeys(["only/a/b.py", "only/a/b.txt", "long/" * 30 + "name"], b"x"),
}


@pytest.fixture
def proxy(cloud):
    with closing(Proxy(cloud).open()) as proxy:
        yield proxy


@in_sandbox
def test_a_run_uploads_what_the_command_line_does(connect, user, cli):
    cli.write("project", PROJECT | {".anserignore": b"!build/\n.env\n", "src/.git/config": b""})
    project, log, progress = cli.folder / "project", [], []
    (project / "link").symlink_to("/nowhere")
    (project / "twin").hardlink_to(project / "c.tmp")
    (project / "c.tmp").chmod(0o755)
    os.mkfifo(project / "pipe")
    command = ["sh", "-c", r"find . -mindepth 1 -printf '%p %y %m %l\n' | sort; cat twin"]

    job = connect(user).run(
        command, folder=project, setup=SMALL, on_log=log.append, progress=lambda *it: progress.append(it)
    )

    assert "".join(log) == cli.acting_as(user).ok("run", "--folder", project, *SMALL_FLAGS, "--", *command)
    assert "./build/out f" in "".join(log) and "./.env" not in "".join(log)
    assert (job.state, job.exit_code) == ("succeeded", 0) and progress[-1][0] == progress[-1][1]


@pytest.mark.parametrize("folder", [".", "src"])
def test_in_a_repository_what_git_ignores_stays(cli, monkeypatch, folder):
    sdk_python.forget_settings(monkeypatch, cli.folder)
    repository, archive = cli.folder / "repository", cli.folder / "archive.tar"

    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=repository / folder, text=True)

    cli.write("repository", PROJECT | {"src/own.swp": b"", "src/excluded": b""})
    subprocess.run(["git", "init", "--quiet", repository], check=True)
    cli.write(".", {".gitignore": b"*", "mine": b"*.swp", "repository/.git/info/exclude": b"excluded"})
    git("config", "--global", "core.excludesFile", str(cli.folder / "mine"))

    anser._project.pack(repository / folder, archive)

    with tarfile.open(archive) as tar:
        packed = {entry.name for entry in tar if entry.isfile()}
    assert packed == {*git("ls-files", "-z", "--others", "--exclude-standard").split("\0")} - {""}


@in_sandbox
def test_a_failed_job_raises_and_keeps_its_output(connect, user):
    client = connect(user)
    with pytest.raises(TypeError, match="list"):
        client.run("python train.py")
    with pytest.raises(errors.JobFailedError, match="first") as caught:
        client.run(["sh", "-c", "echo 7 >$ANSER_OUTPUT/n; exit 3"], folder=None, name="first", setup=SMALL)

    assert (caught.value.job.state, caught.value.job.exit_code) == ("failed", 3)
    with tarfile.open(fileobj=io.BytesIO(b"".join(client.api.download_output("first")))) as tar:
        assert [tar.extractfile(it).read() for it in tar if it.isfile()] == [b"7\n"]


@in_sandbox
def test_a_log_goes_on_at_its_offset_even_within_a_character(connect, user, proxy, waits):
    job = submit(user, r"printf 'żółć\n\377'")
    job.reaches("succeeded")
    away = [refuse(502)] * 7
    proxy.fail("logs", cut_reply(1), cut_reply(0), *away, cut_reply(4))

    assert "".join(connect(user, proxy).logs(job.name, follow=True)) == "żółć\n\ufffd"
    assert "offset=5" in proxy.requests[-1].path

    proxy.fail("logs", cut_reply(3))
    assert "".join(connect(user, proxy).logs(job.name)) == "żółć\n\ufffd"
    with pytest.raises(errors.NotFoundError):
        next(connect(user, proxy).logs(job.name, kind="workspace", follow=True))


@in_sandbox
def test_a_wait_sits_out_an_outage_and_states_it_does_not_know(connect, user, proxy, waits, monkeypatch):
    client = connect(user, proxy)
    job = client.run(["true"], folder=None, wait=False, setup=SMALL)
    proxy.fail("GET", *[refuse(503)] * 12, add_fields(state="migrating", ended_at=None))
    assert client.wait(job.name).state == "succeeded"

    proxy.fail("GET", add_fields(state="expired"))
    with pytest.raises(errors.JobFailedError):
        client.wait(job.name)
    monkeypatch.setattr(anser._retries, "PATIENCE", 0)
    proxy.fail("GET", *[refuse(503)] * 5)
    with pytest.raises(errors.ServerError):
        client.wait(job.name)


@in_sandbox
def test_an_interrupted_run_cancels_its_job(cloud, user):
    settings, hold = {"url": cloud.url, "api_key": user.key}, ["sh", "-c", HOLD]

    def press_ctrl_c(_):
        raise KeyboardInterrupt

    async def cancel_task():
        async with anser.AsyncClient(**settings) as client:
            running = asyncio.Event()
            run = client.run(hold, folder=None, name="task", setup=SMALL, on_log=lambda _: running.set())
            task = asyncio.create_task(run)
            await asyncio.wait_for(running.wait(), PATIENCE)
            task.cancel()
            await task

    with anser.Client(**settings) as client, pytest.raises(KeyboardInterrupt):
        client.run(hold, folder=None, name="thread", setup=SMALL, on_log=press_ctrl_c)
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel_task())

    for name in ["thread", "task"]:
        Workload(user, "jobs", name).reaches("cancelled")


@in_sandbox
def test_a_tunnel_carries_ssh(cloud, user):
    new_workspace(user, "lab", memory_bytes=512 * MIB, variables={"PATH": "/usr/sbin:/usr/bin:/bin"})
    settings = {"url": cloud.url, "api_key": user.key}

    async def greeting():
        async with anser.AsyncClient(**settings) as client, client.api.open_tunnel("lab", "ssh") as tunnel:
            return await tunnel.receive_bytes(PATIENCE)

    with anser.Client(**settings) as client:
        with client.api.open_tunnel("lab", "ssh") as tunnel:
            assert tunnel.receive_bytes(PATIENCE).startswith(b"SSH-2.0")
        with pytest.raises(errors.NotFoundError), client.api.open_tunnel("none", "ssh"):
            pass
    assert asyncio.run(greeting()).startswith(b"SSH-2.0")
