"""Download the model into `weights` beside this script, as a replica may have no network."""

from pathlib import Path

from huggingface_hub import snapshot_download

snapshot_download(
    "google-t5/t5-small",
    local_dir=Path(__file__).with_name("weights"),
    allow_patterns=["*config.json", "model.safetensors", "tokenizer.json"],
)
