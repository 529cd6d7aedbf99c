"""Shows a network every part of an item, a batch at a time. Training, `predict` and exports all go through here."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np

from ..preprocessing import letterbox, slices_of
from .case import Case

Describe = Callable[[np.ndarray], np.ndarray]  # from uint8 [n, size, size, 3] to float32 [n, width]
MOST_DECIDING = 3
_DECIDING_SHARE = 0.5  # of the strongest part's evidence


def describe_parts(case: Case, size: int, describe: Describe, batch_size: int) -> np.ndarray:
    """Returns float32 [parts, channels, width]. The next batch is decoded while the network runs."""
    pictures = (picture for part in case.parts() for picture in slices_of(letterbox(part, size)))
    rows, done = np.zeros((0, 0), np.float32), 0
    with ThreadPoolExecutor(1) as reader:
        ahead = reader.submit(list, islice(pictures, batch_size))
        while batch := ahead.result():
            ahead = reader.submit(list, islice(pictures, batch_size))
            described = describe(np.stack(batch))
            if not done:
                rows = np.empty((case.count * case.reading.channel_count, described.shape[1]), np.float32)
            rows[done : done + len(batch)] = described
            done += len(batch)
    return rows.reshape(case.count, case.reading.channel_count, -1)


def deciding_parts(evidence: np.ndarray) -> list[int]:
    """Returns the few parts that moved an answer most, for or against, from the evidence [parts, outputs]."""
    strengths = np.abs(evidence).max(1)
    strongest = np.argsort(-strengths, kind="stable")[:MOST_DECIDING]
    return [int(part) for part in strongest if strengths[part] >= _DECIDING_SHARE * strengths.max()]
