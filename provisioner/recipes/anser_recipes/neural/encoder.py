"""A BERT-family encoder with a new head, and its tokenizer as the endpoint will use it."""

from collections.abc import Sequence

import torch
from tokenizers import Encoding, Tokenizer
from transformers import AutoModelForSequenceClassification, AutoModelForTokenClassification, AutoTokenizer

from anser_recipes import options
from anser_recipes.errors import BadInput
from anser_recipes.job import Job
from anser_recipes.neural import export
from anser_recipes.neural.fine_tuning import Inputs

# The texts are held in memory.
MAX_ROWS = 10_000_000
_HEADS = {
    "text-classification": AutoModelForSequenceClassification,
    "pair-classification": AutoModelForSequenceClassification,
    "token-classification": AutoModelForTokenClassification,
}


def check_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise BadInput(f"there are over {MAX_ROWS:,} texts")


class _Logits(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(
        self,
        input_ids: torch.Tensor,
        attention_mask: torch.Tensor,
        token_type_ids: torch.Tensor | None = None,
    ) -> torch.Tensor:
        types = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        return self.model(input_ids=input_ids, attention_mask=attention_mask, **types).logits


class Encoder:
    def __init__(self, task: str, labels: list[str], options: options.Encoding) -> None:
        self._task = {"task": task, "labels": labels, "max_tokens": options.max_tokens}
        torch.manual_seed(options.seed)
        with export.loading(options.base_model):
            model = _HEADS[task].from_pretrained(
                options.base_model,
                num_labels=len(labels),
                # The base may have a head for other labels.
                ignore_mismatched_sizes=True,
                dtype=torch.float32,
            )
            pretrained = AutoTokenizer.from_pretrained(options.base_model)
            self._tokenizer = Tokenizer.from_str(pretrained.backend_tokenizer.to_str())
            self._tokenizer.enable_padding(pad_id=pretrained.pad_token_id, pad_token=pretrained.pad_token)
            longest = min(pretrained.model_max_length, model.config.max_position_embeddings)
        if options.max_tokens > longest:
            raise BadInput(f"the option max-tokens can be at most {longest} for this base model")
        export.check_size(model)
        self._tokenizer.enable_truncation(options.max_tokens, strategy="longest_first")
        self._has_types = getattr(model.config, "type_vocab_size", 0) > 1
        self.network = _Logits(model)

    def tokenise(self, texts: Sequence[str | tuple[str, ...]]) -> list[Encoding]:
        """Padded to the longest."""
        return self._tokenizer.encode_batch(texts)

    def inputs(self, encodings: list[Encoding]) -> Inputs:
        fields = {"input_ids": "ids", "attention_mask": "attention_mask"}
        if self._has_types:
            fields["token_type_ids"] = "type_ids"
        return {
            name: torch.tensor([getattr(it, field) for it in encodings]) for name, field in fields.items()
        }

    def save(self, job: Job) -> None:
        example = self.inputs(self.tokenise(["a", "a b", "a b c"]))
        export.save(self.network, example, {0: "rows", 1: "tokens"}, job.output / "model.onnx")
        plain = Tokenizer.from_str(self._tokenizer.to_str())
        plain.no_padding()
        plain.no_truncation()
        plain.save(str(job.output / "tokenizer.json"))
        job.write_json("task.json", self._task)
