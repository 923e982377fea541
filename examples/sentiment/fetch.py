"""Download the model into `weights` beside this script, as a replica may have no network."""

from pathlib import Path

from huggingface_hub import snapshot_download

snapshot_download(
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    local_dir=Path(__file__).with_name("weights"),
    allow_patterns=["config.json", "model.safetensors", "tokenizer_config.json", "vocab.txt"],
)
