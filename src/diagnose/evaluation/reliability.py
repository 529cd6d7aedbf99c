"""What an item's true answer is likely to be, when some readers are more reliable than others."""

from collections.abc import Hashable, Mapping
from typing import TypeVar

import numpy as np

Answer = TypeVar("Answer", bound=Hashable)
# Made-up reads that each reader starts with, for each true answer. They keep a reader with few reads from counting
# as perfect or as useless.
PRIOR_RIGHT, PRIOR_WRONG = 2.0, 1.0
_MOST_STEPS, _TOLERANCE = 200, 1e-6


def dawid_skene(panels: Mapping[str, Mapping[str, Answer]]) -> dict[str, dict[Answer, float]]:
    """Returns the probability of each answer that an item was given. `panels` has each item's answers by reader.

    Expectation-maximisation over a confusion matrix for each reader (Dawid and Skene, 1979), from the votes' shares.
    """
    readers: dict[str, int] = {}
    answers: dict[Answer, int] = {}
    reads = [
        (item, readers.setdefault(reader, len(readers)), answers.setdefault(answer, len(answers)))
        for item, panel in enumerate(panels.values())
        for reader, answer in panel.items()
    ]
    items, who, said = np.array(reads).T
    count = len(answers)
    prior = np.where(np.eye(count), PRIOR_RIGHT, PRIOR_WRONG / max(count - 1, 1))
    truth = np.zeros((len(panels), count))
    np.add.at(truth, (items, said), 1)
    truth /= truth.sum(1, keepdims=True)
    for _ in range(_MOST_STEPS):
        confusion = np.tile(prior, (len(readers), 1, 1))  # [reader, answer given, true answer]
        np.add.at(confusion, (who, said), truth[items])
        confusion /= confusion.sum(1, keepdims=True)
        logs = np.tile(np.log(truth.sum(0) + 1), (len(panels), 1))
        np.add.at(logs, items, np.log(confusion[who, said]))
        weights = np.exp(logs - logs.max(1, keepdims=True))
        before, truth = truth, weights / weights.sum(1, keepdims=True)
        if np.abs(truth - before).max() < _TOLERANCE:
            break
    return {
        key: {answer: float(row[answers[answer]]) for answer in panel.values()}
        for row, (key, panel) in zip(truth, panels.items(), strict=True)
    }
