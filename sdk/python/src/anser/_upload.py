"""A request's body that is read as it is sent, and again for each attempt."""

import io
import os
import secrets
from collections.abc import Callable, Generator, Mapping, Sequence

from ._encoding import as_json

Content = bytes | os.PathLike[str]
Progress = Callable[[int, int], object]
"""Called with the bytes sent so far and the bytes in all. A retry starts again from 0."""

CHUNK_BYTES = 256 << 10


class Upload:
    def __init__(self, parts: Sequence[Content], content_type: str, progress: Progress | None) -> None:
        self._parts = [(it, len(it) if isinstance(it, bytes) else os.path.getsize(it)) for it in parts]
        self.size = sum(size for _, size in self._parts)
        self.content_type, self.progress = content_type, progress

    @classmethod
    def form(
        cls,
        field: str,
        files: Mapping[str, Content],
        json_parts: Mapping[str, object],
        progress: Progress | None,
    ) -> "Upload":
        """httpx's own forms hold every file open, block an event loop, and tell no progress."""
        boundary = secrets.token_hex(16)
        parts: list[Content] = []
        for name, value in json_parts.items():
            if value is not None:
                head = f'--{boundary}\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n'
                parts += [head.encode(), as_json(value), b"\r\n"]
        for name, content in files.items():
            if any(it in '"\\\x7f' or it < " " for it in name):
                raise ValueError(f"a form cannot carry the file name {name!r}")
            head = (
                f'--{boundary}\r\nContent-Disposition: form-data; name="{field}"; filename="{name}"\r\n\r\n'
            )
            parts += [head.encode(), content, b"\r\n"]
        parts.append(f"--{boundary}--\r\n".encode())
        return cls(parts, f"multipart/form-data; boundary={boundary}", progress)

    def chunks(self) -> Generator[bytes, None, None]:
        for part, left in self._parts:
            with io.BytesIO(part) if isinstance(part, bytes) else open(part, "rb") as file:
                while left and (chunk := file.read(min(left, CHUNK_BYTES))):
                    left -= len(chunk)
                    yield chunk
                if left or file.read(1):
                    raise ValueError(f"{os.fsdecode(part)} has changed during its upload")
