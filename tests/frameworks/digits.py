"""What the scripts beside this share. Each trains small models with one framework.

A model goes into a folder of its own. `FOLDER.npz` has held-out inputs, and the framework's answers.
"""

import numpy as np

# Pixels are from 0 to 1.
_data = np.load("digits.npz")
PIXELS, LABELS = _data["pixels"][:1500], _data["labels"][:1500]
HELD_OUT, HELD_OUT_LABELS = _data["pixels"][1500:], _data["labels"][1500:]


def record(folder, inputs, outputs):
    arrays = {f"input/{name}": array for name, array in inputs.items()}
    arrays.update({f"output/{name}": array for name, array in outputs.items()})
    np.savez(f"{folder}.npz", **arrays)


def check_learnt(scores):
    accuracy = (np.argmax(scores, axis=1) == HELD_OUT_LABELS).mean()
    assert accuracy > 0.8, accuracy
