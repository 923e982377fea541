"""What each recipe lets its user set. Importing this loads no library."""

from dataclasses import dataclass

from anser_recipes.parsing import choice, names, number, text, whole

_TASK = (
    "classification or regression; by default regression if the target is numbers, unless up to 20 whole ones"
)


@dataclass(frozen=True)
class Common:
    holdout: float = number(
        "The share of the rows that is kept from training, for the metrics", 0.2, 0.001, 0.5
    )
    seed: int = whole("Seeds the choice of held-out rows, and training", 0, 0, 2**31 - 1)


@dataclass(frozen=True)
class Tables(Common):
    format: str | None = choice("csv or parquet; by default from the file's name", None, "csv", "parquet")
    encoding: str = text("A CSV file's encoding, such as utf-16 or cp1252", "utf-8")
    skip_rows: int = whole("Lines of a CSV file to pass over before looking for the header", 0, 0, 1000)


@dataclass(frozen=True)
class Tabular(Tables):
    ignore: tuple[str, ...] = names("Columns to leave out, such as an ID")
    categorical: tuple[str, ...] = names("Columns to read as categories even if they hold numbers")
    bucketed: tuple[str, ...] = names("Columns of numbers to cut into buckets of equally many rows")
    buckets: int = whole("How many buckets a bucketed column gets", 10, 2, 1000)
    hashed: tuple[str, ...] = names("Columns whose categories are hashed rather than listed")
    max_categories: int = whole("A column with more categories than this is hashed", 1000, 1, 1_000_000)
    hash_buckets: int = whole("How many features a hashed column or a cross can have", 65536, 2, 2**24)
    crosses: tuple[str, ...] = names(
        "Combinations of columns to add as categories, such as city:plan,age:plan"
    )
    missing: tuple[str, ...] = names("What stands for a missing number", "NA,N/A,#N/A,NaN,null,None,?,-")
    decimal: str | None = choice(
        "point or comma; needed only if a CSV file leaves doubt", None, "point", "comma"
    )
    format: str | None = choice(
        "csv, parquet or libsvm; by default from the file's name", None, "csv", "parquet", "libsvm"
    )


@dataclass(frozen=True)
class Trees(Tabular):
    rounds: int = whole("Rounds of boosting", 100, 1, 10_000)
    max_depth: int = whole("The depth of each tree", 6, 1, 16)
    learning_rate: float = number("How much each tree counts", 0.3, 1e-4, 1)
    min_child_weight: float = number("The least sum of Hessians in a leaf", 1, 0, 1e9)
    l2: float = number("The L2 penalty on the leaves' values", 1, 0, 1e9)


@dataclass(frozen=True)
class Xgboost(Trees):
    task: str | None = choice(_TASK, None, "classification", "regression")


@dataclass(frozen=True)
class XgboostLr(Trees):
    rounds: int = whole("Rounds of boosting", 50, 1, 10_000)
    max_depth: int = whole("The depth of each tree", 4, 1, 16)
    leaf_l2: float = number("The L2 penalty of the logistic regression on the leaves", 10, 0, 1e9)
    iterations: int = whole("The most iterations of L-BFGS", 100, 1, 10_000)


@dataclass(frozen=True)
class LogisticRegression(Tabular):
    l2: float = number("The L2 penalty, which is 1/C in scikit-learn", 1, 0, 1e9)
    iterations: int = whole("The most iterations of L-BFGS", 100, 1, 10_000)


@dataclass(frozen=True)
class FactorisationMachine(Tabular):
    task: str | None = choice(_TASK, None, "classification", "regression")
    factors: int = whole("The length of each feature's vector", 8, 1, 256)
    epochs: int = whole("Passes over the training rows", 10, 1, 10_000)
    batch_size: int = whole("Rows in each step of AdaGrad", 64, 1, 65536)
    learning_rate: float = number("AdaGrad's step size", 0.1, 1e-6, 10)
    l2: float = number("The L2 penalty on a feature, for each row that has it", 0.001, 0, 1000)


@dataclass(frozen=True)
class FineTuning(Common):
    base_model: str = text("A Hugging Face name, or a folder", "distilbert/distilbert-base-uncased")
    epochs: int = whole("Passes over the training rows", 3, 1, 1000)
    batch_size: int = whole("Rows in each step of AdamW", 16, 1, 4096)
    learning_rate: float = number("AdamW's highest step size", 5e-5, 1e-8, 1)


@dataclass(frozen=True)
class Encoding(FineTuning):
    max_tokens: int = whole("Longer texts are cut, in training and at the endpoint", 128, 8, 8192)


@dataclass(frozen=True)
class TextClassification(Encoding, Tables):
    text_column: str = text("The column that holds the text", "text")


@dataclass(frozen=True)
class PairMatching(TextClassification):
    pair_column: str = text("The column that holds the second text", "text_pair")


@dataclass(frozen=True)
class SequenceLabelling(Encoding):
    base_model: str = text("A Hugging Face name, or a folder", "google-bert/bert-base-cased")
    encoding: str = text("The file's encoding, such as utf-16 or cp1252", "utf-8")


@dataclass(frozen=True)
class ImageClassification(FineTuning):
    base_model: str = text("A timm model's name on Hugging Face, or a folder", "timm/resnet18.a1_in1k")
    image_size: int | None = whole("Pixels on each side; by default what the base model had", None, 16, 1024)
    flip: str = choice("yes to also train on mirror images, or no", "no", "yes", "no")
    epochs: int = whole("Passes over the training images", 10, 1, 1000)
    learning_rate: float = number("AdamW's highest step size", 1e-3, 1e-8, 1)
