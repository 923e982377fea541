"""Gets NumPy from the gateway, for a Python that has none."""

from __future__ import annotations

import importlib.util
import io
import os
import platform
import sys
import sysconfig
import tempfile
import zipfile

from anser_handler.link import Link


def ensure(link: Link) -> None:
    if importlib.util.find_spec("numpy"):
        link.send_message(None)
        return
    link.send_message({"minor": sys.version_info.minor, "machine": platform.machine(), "musl": _is_musl()})
    wheel = io.BytesIO()
    while chunk := link.receive_chunk():
        wheel.write(chunk)
    try:
        _install(wheel)
    except (OSError, zipfile.BadZipFile) as error:
        link.send_message({"Err": f"NumPy could not be unpacked: {error}"})
    else:
        link.send_message({"Ok": None})


def _is_musl() -> bool:
    return "musl" in (sysconfig.get_config_var("HOST_GNU_TYPE") or "")


def _install(wheel: io.BytesIO) -> None:
    folder = tempfile.mkdtemp(prefix="numpy-", dir="/tmp")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder, [name for name in archive.namelist() if "/tests/" not in name])
    sys.path.append(folder)
    # For the Pythons that a handler starts.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), folder]))
