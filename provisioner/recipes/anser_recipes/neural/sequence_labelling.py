"""The recipe sequence-labelling. It learns from raw text, cut into words as the endpoint will cut it."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, groupby, islice

import numpy as np
import torch
from tokenizers import Encoding

from anser_recipes import classes
from anser_recipes.job import EXAMPLES, Job
from anser_recipes.neural import conll, entities, fine_tuning
from anser_recipes.neural.conll import Sentence
from anser_recipes.neural.encoder import MAX_ROWS, Encoder, check_rows
from anser_recipes.neural.entities import Word
from anser_recipes.neural.fine_tuning import IGNORED, Inputs, Split
from anser_recipes.options import SequenceLabelling


def _tagged_words(sentence: Sentence) -> list[Word]:
    starts = accumulate((len(it) + 1 for it in sentence.words), initial=0)
    return [
        Word(start, start + len(word), tag)
        for start, word, tag in zip(starts, sentence.words, sentence.tags, strict=False)
    ]


def _tokenizers_words(encoding: Encoding) -> Iterator[tuple[int, int, int]]:
    """Each one's first token, and its start and end in the text."""
    offsets = encoding.offsets
    for word, group in groupby(enumerate(encoding.word_ids), lambda it: it[1]):
        if word is not None:
            tokens = [token for token, _ in group]
            yield tokens[0], offsets[tokens[0]][0], offsets[tokens[-1]][1]


def _continuing(tag: str) -> str:
    return f"I-{tag[2:]}" if tag.startswith("B-") else tag


def _token_classes(sentence: Sentence, encoding: Encoding, class_of: dict[str, int]) -> list[int]:
    """A tokenizer may cut one of the file's words, such as "U.S.", into several of its own."""
    tagged, found, previous = _tagged_words(sentence), [IGNORED] * len(encoding), None
    for token, _, end in _tokenizers_words(encoding):
        word = tagged[bisect_left(tagged, end, key=lambda it: it.end)]
        found[token], previous = class_of[_continuing(word.tag) if word is previous else word.tag], word
    return found


def train(job: Job, options: SequenceLabelling) -> None:
    every = (it for file in job.data.files for it in conll.sentences(file, options.encoding))
    sentences = list(islice(every, MAX_ROWS + 1))
    check_rows(len(sentences))
    tags = {tag for it in sentences for tag in it.tags}
    labels = classes.checked(sorted(tags | set(map(_continuing, tags))), "the last column")
    class_of, split = (
        {label: number for number, label in enumerate(labels)},
        Split.of(len(sentences), options),
    )
    encoder = Encoder("token-classification", labels, options)

    def tokenise(rows: np.ndarray | list[int]) -> list[Encoding]:
        return encoder.tokenise([sentences[it].text for it in rows])

    def with_truth(rows: np.ndarray) -> tuple[Inputs, torch.Tensor]:
        encodings = tokenise(rows)
        truth = [
            _token_classes(sentences[row], it, class_of) for row, it in zip(rows, encodings, strict=True)
        ]
        return encoder.inputs(encodings), torch.tensor(truth)

    def predicted(row: int, probabilities: np.ndarray) -> list[dict]:
        words = (
            Word(start, end, labels[probabilities[token].argmax()], float(probabilities[token].max()))
            for token, start, end in _tokenizers_words(*tokenise([row]))
        )
        return entities.entities(sentences[row].text, words)

    fine_tuning.fit(encoder.network, split.training, with_truth, options, job.checkpoint("network.pt"))
    rows = split.held_out
    each = fine_tuning.probabilities(encoder.network, rows, lambda it: encoder.inputs(tokenise(it)), options)
    found = list(map(predicted, rows, each))
    truth = [entities.entities(sentences[it].text, _tagged_words(sentences[it])) for it in rows]
    examples = [
        {"inputs": {"text": sentences[row].text}, "outputs": {"entities": it}}
        for row, it in zip(rows[:EXAMPLES], found, strict=False)
    ]
    encoder.save(job)
    job.report(entities.scores(truth, found), examples, labels=labels, **split.sizes)
