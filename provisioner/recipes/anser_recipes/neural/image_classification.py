"""The recipe image-classification."""

import base64
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import timm
import torch

from anser_recipes import classes, scores
from anser_recipes.job import EXAMPLES, Job
from anser_recipes.neural import export, fine_tuning, pictures
from anser_recipes.neural.fine_tuning import Inputs, Split
from anser_recipes.options import ImageClassification


class _FromPixels(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, means: list[float], deviations: list[float]) -> None:
        super().__init__()
        self.model = model
        self.register_buffer("means", 255 * torch.tensor(means))
        self.register_buffer("deviations", 255 * torch.tensor(deviations))

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.model(((pixels.float() - self.means) / self.deviations).permute(0, 3, 1, 2))


def _pretrained(class_count: int, options: ImageClassification) -> tuple[torch.nn.Module, Inputs]:
    """The network, and an example of its input."""
    torch.manual_seed(options.seed)
    place = "local-dir" if Path(options.base_model).is_dir() else "hf-hub"
    with export.loading(options.base_model):
        model = timm.create_model(f"{place}:{options.base_model}", pretrained=True, num_classes=class_count)
        settings = timm.data.resolve_model_data_config(model)
        network = _FromPixels(model, settings["mean"], settings["std"])
        size = options.image_size or settings["input_size"][-1]
        example = {"pixels": torch.zeros(2, size, size, 3, dtype=torch.uint8)}
        # Some architectures take one size only.
        network.eval()(**example)
    export.check_size(network)
    return network, example


def train(job: Job, options: ImageClassification) -> None:
    label_of = pictures.classes_by_file(job.data)
    files, labels = list(label_of), classes.checked(sorted(set(label_of.values())), "the folder")
    truth, split = np.array([labels.index(it) for it in label_of.values()]), Split.of(len(files), options)
    network, example = _pretrained(len(labels), options)
    size, decoders = example["pixels"].shape[1], ThreadPoolExecutor(torch.get_num_threads())

    def inputs(rows: np.ndarray) -> Inputs:
        decoded = decoders.map(lambda row: pictures.pixels(files[row], size), rows)
        return {"pixels": torch.from_numpy(np.stack(list(decoded)))}

    def with_truth(rows: np.ndarray) -> tuple[Inputs, torch.Tensor]:
        pixels = inputs(rows)["pixels"]
        if options.flip == "yes":
            pixels = torch.where(torch.rand(len(rows), 1, 1, 1) < 0.5, pixels.flip(2), pixels)
        return {"pixels": pixels}, torch.from_numpy(truth[rows])

    # A broken image among the held-out ones should not come to light only after hours of training.
    for row in split.held_out:
        pictures.pixels(files[row], size)
    fine_tuning.fit(network, split.training, with_truth, options, job.checkpoint("network.pt"))
    found = np.array(list(fine_tuning.probabilities(network, split.held_out, inputs, options)))
    metrics = scores.classification([(truth[split.held_out], found)])
    examples = [
        {
            "inputs": {"image": {"b64": base64.b64encode(files[split.held_out[it]].read_bytes()).decode()}},
            "outputs": scores.answer(labels, found[it]),
        }
        # The files are in the order of their classes.
        for it in np.unique(np.linspace(0, len(found) - 1, EXAMPLES).astype(int))
    ]
    export.save(network, example, {0: "rows"}, job.output / "model.onnx")
    job.write_json("task.json", {"task": "image-classification", "labels": labels})
    job.report(metrics, examples, labels=labels, **split.sizes)
