"""Data to train on: scikit-learn's own sets, and small made-up ones whose rule is known."""

import csv
import io
import random

import numpy as np
from sklearn.datasets import dump_svmlight_file

from support.recipes import with_libraries

CITIES = ["Oslo", "Zürich", "São Paulo", "Washington, D.C.", "NA"]
NAMES = ["Maria Lopez", "John", "Anne-Marie O'Neil", "Wei Chen", "Priya Natarajan", "Olaf"]
PLACES = ["Paris", "New York", "the U.S.", "Zürich", "Tokyo", "Rio de Janeiro"]
TOPICS = {
    "food": ["soup", "fresh bread", "pasta", "a curry", "apple pie", "the salad"],
    "sport": ["football", "the marathon", "tennis", "a cricket match", "basketball", "rowing"],
    "weather": ["the rain", "heavy snow", "a thunderstorm", "the fog", "sunshine", "a cold wind"],
}
FRAMES = [
    "We talked about {}.",
    "{} was on my mind all day",
    "Did you hear, about {}?",
    "I wrote a note on {}",
]


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def numbers_as_csv(features, target):
    header = [*(f"x{it}" for it in range(features.shape[1])), "y"]
    return as_csv([header, *([*row, it] for row, it in zip(features.tolist(), target.tolist(), strict=True))])


def as_libsvm(features, target):
    dump_svmlight_file(features, target, text := io.BytesIO())
    return text.getvalue()


def customers(count=600):
    """With its header. Those leave who are young, or pay much, or live in Oslo, give or take some noise."""
    draw, rows = random.Random(1), [["id", "age", "spend", "city", "plan", "churn"]]
    for number in range(count):
        age, spend, city = draw.randint(18, 80), round(draw.uniform(0, 2000), 2), draw.choice(CITIES)
        risk = (45 - age) / 10 + (spend - 1000) / 400 + 2 * (city == "Oslo") + draw.gauss(0, 0.5)
        plan = draw.choice(["basic", "plus", ""])
        rows.append([f"c{number}", age if number % 7 else "", spend, city, plan, "yes" if risk > 0 else "no"])
    return rows


def matches(count=3000):
    """With its header. Neither column says anything alone: a user likes the items of their own parity."""
    pairs = np.random.default_rng(1).integers(12, size=(count, 2))
    return [
        ["user", "item", "likes"],
        *([f"u{user}", f"i{item}", (user + item + 1) % 2] for user, item in pairs),
    ]


def _remark(draw, topic):
    return draw.choice(FRAMES).format(draw.choice(TOPICS[topic]))


def remarks(count=120):
    draw = random.Random(1)
    return [["text", "topic"], *([_remark(draw, it), it] for it in draw.choices([*TOPICS], k=count))]


def pairs_of_remarks(count=160):
    """The label follows from the first text in some rows, and from the second in others."""
    draw, rows = random.Random(1), [["text", "text_pair", "about_food"]]
    for _ in range(count):
        topics = draw.choices([*TOPICS], k=2)
        rows.append([*(_remark(draw, it) for it in topics), "yes" if "food" in topics else "no"])
    return rows


def travels(count=120):
    """CoNLL text."""
    draw, lines = random.Random(1), ["-DOCSTART- -X- O", ""]
    for _ in range(count):
        for part in draw.choice(
            ["PER flew to LOC .", "In LOC , nobody knows PER", "Yesterday PER met PER"]
        ).split():
            if choices := {"PER": NAMES, "LOC": PLACES}.get(part):
                words = draw.choice(choices).split()
                lines += [f"{word} X {'I' if at else 'B'}-{part}" for at, word in enumerate(words)]
            else:
                lines.append(f"{part} X O")
        lines.append("")
    return "\n".join(lines)


_DIGITS = """
import sys
from pathlib import Path
from PIL import ExifTags, Image
from sklearn.datasets import load_digits

digits, lying = load_digits(n_class=3), Image.Exif()
lying[ExifTags.Base.Orientation] = 6
for number, (pixels, digit) in enumerate(zip(digits.images[:150], digits.target)):
    (folder := Path(sys.argv[1], ["zero", "one", "two"][digit])).mkdir(parents=True, exist_ok=True)
    image = Image.fromarray((pixels * 15).astype("uint8")).resize((40, 48), Image.Resampling.BILINEAR)
    if number % 4 == 0:
        image.rotate(90, expand=True).convert("RGB").save(folder / f"{number}.JPG", exif=lying, quality=95)
    else:
        image.convert(["L", "RGBA", "P"][number % 4 - 1]).save(folder / f"{number}.png")
"""


def write_digits(folder):
    """As PNG files of several kinds, and as JPEG files that lie on their side."""
    with_libraries(_DIGITS, folder)
    return folder
