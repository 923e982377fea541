"""The client: what takes more than one operation, or more than JSON."""

import codecs
import os
import tempfile
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from numpy.typing import ArrayLike, NDArray
from typing_extensions import Self, Unpack

from .. import _async_tools as tools
from .. import _batches, _model_files, _project, _settings, _tensors, params, types
from .._call import Call, segment
from .._retries import CutShortError, Outage
from .._upload import Progress
from ..errors import AnserError, ApiError, JobFailedError
from .api import AsyncApi
from .indexes import AsyncIndexes
from .transport import AsyncTransport

ACTIVE_STATES = ("queued", "starting", "running", "unknown", "stopping")
ENDED_STATES = ("succeeded", "failed", "cancelled", "stopped")
FIRST_POLL_SECONDS, LONGEST_POLL_SECONDS = 0.1, 2.0
LOG_OFFSET = "Anser-Log-Offset"


class AsyncClient:
    """A connection to an Anser server. `api` has every operation, and the methods here the usual tasks.

    Args:
        url: The default is ANSER_URL, or else what `anser login` saved.
        api_key: The default is ANSER_API_KEY, or else what `anser login` saved.
        tenant: For a person's sign-in, which unlike a key names none. The default is ANSER_TENANT, or
            else what `anser login` saved.
        timeout: For how many seconds the server may be silent in one attempt.
        max_retries: Further attempts after a failure that may pass, where a repeat is safe.
    """

    def __init__(
        self,
        *,
        url: str | None = None,
        api_key: str | None = None,
        tenant: str | None = None,
        timeout: float | None = 600,
        max_retries: int = 4,
    ) -> None:
        self._settings = _settings.resolve(url, api_key, tenant)
        self._transport = AsyncTransport(self._settings, timeout, max_retries)
        self.api = AsyncApi(self._transport)
        self.indexes = AsyncIndexes(self.api)

    @property
    def url(self) -> str:
        return self._settings.url

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def infer(
        self,
        endpoint: str,
        inputs: Mapping[str, ArrayLike],
        *,
        outputs: Sequence[str] | None = None,
        version: int | None = None,
    ) -> dict[str, NDArray[Any]]:
        """Run an endpoint's model, and return its outputs by name.

        Each input must have the model's datatype; nothing is cast. A request that may have been served,
        and so billed, is never sent again.
        """
        response = await self._transport.send(_tensors.request(endpoint, version, inputs, outputs))
        return _tensors.answer(response)

    async def deploy(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        name: str | None = None,
        program: params.Program | None = None,
        progress: Progress | None = None,
        **fields: Unpack[params.Deployment],
    ) -> types.Endpoint:
        """Upload a model as a new version, and return once the endpoint answers with it.

        Args:
            path: A model's file, or a folder that holds one or a `handler.py`. A server needs none.
            name: Of the endpoint, and by default of its model. The default is that of the file or folder.
            program: How a handler or a framework's file is run, or which server to start.
            progress: Called with the bytes sent so far and the bytes in all.
        """
        if "version" in fields:
            raise TypeError("deploy() makes a new version; api.deploy_endpoint() serves one that exists")
        files = {}
        if path is not None:
            is_for_server = any(map((program or {}).get, ["preset", "command", "port"]))
            files = await tools.to_thread(_model_files.find, Path(path), is_for_server)
            name = _model_files.default_name(Path(path)) if name is None else name
        elif name is None or program is None:
            raise TypeError("deploy() needs a path, or else a name and a program")
        model = fields["model"] = fields.get("model") or name
        await self._check_key()
        uploaded = await self.api.upload_version(model, files, program=program, progress=progress)
        fields["version"] = uploaded.version
        try:
            return await self.api.deploy_endpoint(name, **fields)
        except ApiError as error:
            # It would only count against the quota. A proxy's error, which has no code, settles nothing.
            if error.code:
                with suppress(AnserError):
                    await self.api.delete_version(model, uploaded.version)
            raise

    async def run(
        self,
        command: Sequence[str],
        /,
        *,
        folder: str | os.PathLike[str] | None = ".",
        wait: bool = True,
        progress: Progress | None = None,
        on_log: Callable[[str], object] | None = None,
        **fields: Unpack[params.NewJob],
    ) -> types.Workload:
        """Upload a folder, run a command in it as a job, and return the job once it has succeeded.

        Raises `JobFailedError` if it ends otherwise. Interrupting the wait cancels the job.

        Args:
            command: A program and its arguments. No shell reads them.
            folder: What to upload, less what .gitignore and .anserignore name. With None, nothing is.
            wait: With False, return as soon as the job is queued.
            progress: Called with the bytes sent so far and the bytes in all.
            on_log: Called with each piece of the job's log, such as `sys.stdout.write`.
        """
        if isinstance(command, str):
            raise TypeError("a command is a list, such as ['python', 'train.py']")
        fields["command"] = command
        if folder is not None and not fields.get("archive"):
            fields["archive"] = await self._upload_archive(_project.pack, Path(folder), progress)
        job = await self.api.submit_job(**fields)
        return await self._see_through(job, on_log) if wait else job

    async def batch(
        self,
        endpoint: str,
        data: str | os.PathLike[str],
        /,
        *,
        output: str | os.PathLike[str] | None = None,
        keep: Sequence[str] = (),
        format: Literal["jsonl", "parquet"] | None = None,
        rows_per_request: int | None = None,
        install: bool | None = None,
        wait: bool = True,
        progress: Progress | None = None,
        on_log: Callable[[str], object] | None = None,
        **job: Unpack[params.NewJob],
    ) -> types.Workload:
        """Run an endpoint over each row of a file, as a job. It waits and fails as `run` does.

        Args:
            data: Parquet or JSON Lines: a file or a folder to upload, a path on one of the job's volumes,
                or an `s3://` address.
            output: Where to save the results, also those of a job that fails midway.
            keep: Columns to copy to the results.
            format: Of the results. The default follows from `output`, or else is that of the data.
            install: With False, the job's image has pyarrow already.
        """
        if output is not None and not wait:
            raise TypeError("batch() can save the results only if it waits; see save_results()")
        place = os.fspath(data)
        if not _batches.is_within_reach(place, job):
            job["archive"] = await self._upload_archive(_batches.pack, Path(data), progress)
            place = _batches.place_in_job(Path(data))
        queued = await self.api.run_batch(
            endpoint,
            data=place,
            format=format or _batches.FORMATS.get(Path(output or "").suffix.lower()),
            keep=[keep] if isinstance(keep, str) else keep,
            rows_per_request=rows_per_request,
            install=install,
            job=job,
        )
        try:
            ended = await self._see_through(queued, on_log) if wait else queued
        except JobFailedError:
            if output is not None:
                # The job's failure is the one to report, and it may have written nothing.
                with suppress(AnserError):
                    await self.save_results(queued.name, output)
            raise
        if output is not None:
            await self.save_results(queued.name, output)
        return ended

    async def save_results(self, job: str, path: str | os.PathLike[str]) -> None:
        """Save the results of a batch that has ended, if it has written any."""
        with tempfile.TemporaryDirectory(dir=Path(path).parent) as scratch:
            with (archive := Path(scratch, "output.tar")).open("wb") as file:
                async with aclosing(self.api.download_output(job)) as chunks:
                    async for chunk in chunks:
                        await tools.to_thread(file.write, chunk)
            await tools.to_thread(_batches.save_results, archive, Path(path))

    async def wait(self, job: str, *, on_log: Callable[[str], object] | None = None) -> types.Workload:
        """Return a job once it has succeeded, or raise `JobFailedError`. The server may restart meanwhile."""
        if on_log:
            async with aclosing(self.logs(job, follow=True)) as log:
                async for text in log:
                    on_log(text)
        outage, pause = Outage(), FIRST_POLL_SECONDS
        while True:
            try:
                found = await self.api.get_job(job)
            except AnserError as error:
                await tools.sleep(outage.wait_after(error))
                continue
            outage.end()
            if found.state == "succeeded":
                return found
            # A later server may have states of either kind that are in neither list.
            if found.state in ENDED_STATES or (found.state not in ACTIVE_STATES and found.ended_at):
                raise JobFailedError(found)
            await tools.sleep(pause)
            pause = min(pause * 1.25, LONGEST_POLL_SECONDS)

    async def logs(
        self,
        name: str,
        *,
        kind: Literal["job", "workspace", "vm", "environment", "endpoint"] = "job",
        follow: bool = False,
    ) -> AsyncGenerator[str, None]:
        """Yield a log in pieces as they arrive. If the connection breaks, it goes on where it was.

        Args:
            follow: Go on until the workload has ended, or the endpoint is deleted.
        """
        decoder, offset, outage = codecs.getincrementaldecoder("utf-8")("replace"), 0, Outage()

        def note_start(headers: Mapping[str, str]) -> None:
            # An endpoint's log forgets its start, and begins again with the server.
            nonlocal offset
            offset = int(headers.get(LOG_OFFSET, offset))

        while True:
            asked_for = offset
            call = Call("GET", f"/api/v1/{kind}s/{segment(name)}/logs", {"offset": offset, "follow": follow})
            try:
                async with aclosing(self._transport.download(call, note_start)) as chunks:
                    async for chunk in chunks:
                        offset += len(chunk)
                        if text := decoder.decode(chunk):
                            yield text
                break
            except AnserError as error:
                if not follow and offset == asked_for:
                    raise
                # The server has answered, so a proxy that cuts quiet streams is no outage.
                if isinstance(error, CutShortError):
                    outage.end()
                await tools.sleep(outage.wait_after(error))
        if text := decoder.decode(b"", final=True):
            yield text

    async def usage(
        self, *, from_: datetime | None = None, to: datetime | None = None, group_by: Sequence[str] = ()
    ) -> types.Usage:
        """What has been used, and its cost. The default is the current period.

        Args:
            group_by: Any of `day`, `endpoint`, `key` and `label:NAME`.
        """
        groups = group_by if isinstance(group_by, str) else ",".join(group_by)
        return await self.api.get_usage(from_=from_, to=to, group_by=groups or None)

    async def balance(self) -> types.Balance:
        """Credit less charges."""
        return await self.api.get_balance()

    async def _see_through(
        self, job: types.Workload, on_log: Callable[[str], object] | None
    ) -> types.Workload:
        try:
            return await self.wait(job.name, on_log=on_log)
        except JobFailedError:
            raise
        except AnserError as error:
            error.job_name = job.name
            raise
        except BaseException:
            # Such as Ctrl-C. The caller never learns the job's name, and would pay until it ends.
            with suppress(AnserError):
                await self.api.cancel_job(job.name)
            raise

    async def _upload_archive(
        self, pack: Callable[[Path, Path], str], path: Path, progress: Progress | None
    ) -> str:
        await self._check_key()
        with tempfile.TemporaryDirectory() as scratch:
            archive = Path(scratch, "archive.tar")
            sha256 = await tools.to_thread(pack, path, archive)
            await self.api.put_archive(sha256, archive, progress=progress)
        return sha256

    async def _check_key(self) -> None:
        """A server that refuses a large upload hangs up on it, which would hide a wrong key."""
        await self.api.whoami()
