from typing import Any

from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

LANGUAGES = ["French", "German", "Romanian"]
MAX_TOKENS = 256


class Model:
    inputs = {"text": (str, [-1]), "language": (str, [-1])}
    outputs = {"translation": (str, [-1])}
    independent_rows = True

    def load(self) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained("weights")
        self.model = AutoModelForSeq2SeqLM.from_pretrained("weights")

    def predict(self, inputs: dict[str, Any]) -> dict[str, Any]:
        if not set(inputs["language"]) <= set(LANGUAGES):
            # This fails the guilty request alone, with a 400 that is not billed.
            raise ValueError(f"language must be one of {', '.join(LANGUAGES)}")
        rows = zip(inputs["language"], inputs["text"], strict=True)
        prompts = [f"translate English to {language}: {text}" for language, text in rows]
        tokens = self.tokenizer(prompts, padding=True, truncation=True, return_tensors="pt")
        written = self.model.generate(**tokens, max_new_tokens=MAX_TOKENS)
        return {"translation": self.tokenizer.batch_decode(written, skip_special_tokens=True)}
