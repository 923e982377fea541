"""Anser with its default settings. Every request is authenticated, checked against credit and billed."""

import shutil
import signal
import sys
from pathlib import Path

from anser_gateway import KEY_FILE, serve
from harness import HARNESS, run_command
from model import MODELS_DIR
from settings import MODEL, PEER, PORT


def upload() -> Path:
    model = MODELS_DIR / MODEL / "model.onnx"
    if PEER != "anser-handler":
        return model
    (folder := Path("upload")).mkdir()
    shutil.copy(model, folder)
    shutil.copy(HARNESS / f"peers/{MODEL}_handler.py", folder / "handler.py")
    return folder


def main() -> bool:
    # Unwinding passes the signal on to the gateway and waits for it.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with serve(Path("data").absolute(), PORT) as gateway:
        gateway.tenant.deploy(upload(), MODEL)
        # Renamed into place, because the file's presence means "ready".
        draft = Path(f"{KEY_FILE}.new")
        draft.touch(0o600)
        draft.write_text(gateway.tenant.key)
        key_file = draft.rename(KEY_FILE).absolute()
        print(f"ready; for ./load, set BENCH_API_KEY=$(cat {key_file})", flush=True)
        return gateway.process.wait() == 0


if __name__ == "__main__":
    run_command(main)
