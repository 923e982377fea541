"""The list of recipes. The server reads it from catalog.json, which `--catalog` prints."""

import json
from dataclasses import dataclass

from anser_recipes import options
from anser_recipes.parsing import declared


@dataclass(frozen=True)
class Recipe:
    summary: str
    requirements: str
    options: type
    # Its `train(job, options)` does the work. It is imported late, as its libraries are its family's alone.
    module: str
    needs_target: bool = True
    is_distributed: bool = False


RECIPES = {
    "xgboost": Recipe(
        "Gradient-boosted trees that classify or predict a number from a table",
        "tabular",
        options.Xgboost,
        "tabular.boosting",
        is_distributed=True,
    ),
    "logistic-regression": Recipe(
        "A linear classifier for tables and sparse rows, even if they are larger than memory",
        "tabular",
        options.LogisticRegression,
        "tabular.logistic",
    ),
    "factorisation-machine": Recipe(
        "Learns how pairs of sparse features interact, as in click and rating data",
        "tabular",
        options.FactorisationMachine,
        "tabular.factorisation",
    ),
    "xgboost-lr": Recipe(
        "Logistic regression on the leaves of gradient-boosted trees",
        "tabular",
        options.XgboostLr,
        "tabular.leaves",
    ),
    "text-classification": Recipe(
        "Fine-tunes a BERT-family encoder to label a text",
        "text",
        options.TextClassification,
        "neural.text_classification",
    ),
    "pair-matching": Recipe(
        "Fine-tunes a BERT-family encoder to label a pair of texts",
        "text",
        options.PairMatching,
        "neural.text_classification",
    ),
    "sequence-labelling": Recipe(
        "Fine-tunes a BERT-family encoder to find entities, from a CoNLL file",
        "text",
        options.SequenceLabelling,
        "neural.sequence_labelling",
        needs_target=False,
    ),
    "image-classification": Recipe(
        "Fine-tunes a timm model on a folder of images for each class",
        "images",
        options.ImageClassification,
        "neural.image_classification",
        needs_target=False,
    ),
}


def as_json() -> str:
    entries = [
        {
            "name": name,
            "summary": recipe.summary,
            "requirements": recipe.requirements,
            "needs_target": recipe.needs_target,
            "is_distributed": recipe.is_distributed,
            "options": [
                {"name": name, "help": option.help, "default": option.default or None}
                for name, option in declared(recipe.options).items()
            ],
        }
        for name, recipe in RECIPES.items()
    ]
    return json.dumps(entries, indent=2)
