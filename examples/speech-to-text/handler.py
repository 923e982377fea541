import io
import wave
from typing import Any

import numpy as np
from scipy.signal import resample_poly
from transformers import WhisperForConditionalGeneration, WhisperProcessor

RATE = 16_000
MAX_SECONDS = 30


def samples(file: bytes) -> Any:
    """One channel at Whisper's rate."""
    with wave.open(io.BytesIO(file)) as sound:
        rate, channels = sound.getframerate(), sound.getnchannels()
        if sound.getsampwidth() != 2 or not 8_000 <= rate <= 192_000:
            raise ValueError("the WAV file must have 16-bit samples at 8 to 192 kHz")
        frames = np.frombuffer(sound.readframes(sound.getnframes()), "<i2").reshape(-1, channels)
    if len(frames) > MAX_SECONDS * rate:
        raise ValueError(f"the recording must be at most {MAX_SECONDS} s long")
    return resample_poly(frames.mean(axis=1) / 32768, RATE, rate)


class Model:
    inputs = {"audio": ("BYTES", [-1])}
    outputs = {"text": (str, [-1])}
    independent_rows = True

    def load(self) -> None:
        self.processor = WhisperProcessor.from_pretrained("weights")
        self.model = WhisperForConditionalGeneration.from_pretrained("weights")

    def predict(self, inputs: dict[str, Any]) -> dict[str, Any]:
        recordings = [samples(file) for file in inputs["audio"]]
        features = self.processor(recordings, sampling_rate=RATE, return_tensors="pt")
        written = self.model.generate(**features, task="transcribe")
        return {"text": [it.strip() for it in self.processor.batch_decode(written, skip_special_tokens=True)]}
