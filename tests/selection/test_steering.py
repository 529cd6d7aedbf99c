"""What suggestions do to a batch, on clusters whose truth is known."""

from collections import Counter

import numpy as np
import pytest
import torch

from diagnose.data.dataset import Corpus, KnownLabels, build_dataset
from diagnose.engine.steps.selection import SelectionRequest, StrategyChoice, select
from diagnose.imaging.ids import id_array, positions
from diagnose.learning.model import Outputs
from diagnose.problems.classification.head import ClassHead
from diagnose.selection.settings import SelectionSettings
from diagnose.selection.steering.advice import Advice

RARE, JUNK = 2, 3
TRUTH = np.random.default_rng(0).permutation(np.repeat([0, 1, RARE, JUNK], [200, 200, 12, 600]))
IDS = id_array([f"i{row:020x}" for row in range(len(TRUTH))])
SILENT = -1


def features():
    """The junk is of many kinds, and the rare class lies within the first."""
    random = np.random.default_rng(1)
    centres = random.normal(size=(40, 48))
    centres[RARE] = centres[0] + 0.6 * centres[RARE]
    centres[3:] = centres[3:] + 0.7 * centres[3]
    rows = centres[np.where(TRUTH == JUNK, random.integers(3, 40, len(TRUTH)), TRUTH)] + random.normal(
        0, 0.8, (len(TRUTH), 48)
    )
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def picked(said, labeled=(), *, budget=30, series=None):
    """Returns the rows of a batch. With labels it is a later one, of a gate that lets everything through."""
    labeled, outputs = np.array(labeled, int), Outputs(IDS, features(), np.zeros((len(IDS), 4), np.float32))
    labels = KnownLabels(IDS[labeled], TRUTH[labeled], TRUTH[labeled] != JUNK)
    dataset, advice, has = build_dataset(Corpus(IDS, series), labels), None, np.arange(3)
    if said is not None:
        junk, kinds = np.where(said == SILENT, np.nan, said == JUNK), (said[:, None] == has).astype(float)
        advice = Advice(IDS, junk[None], kinds[None], labels.ids, labels.on_target, 1.0 * (TRUTH[labeled, None] == has))
    strategy = StrategyChoice.named("triage" if len(labeled) else "typical", SelectionSettings())
    request = SelectionRequest(strategy, budget, 0, not len(labeled), None if series is None else 1)
    unused = dict.fromkeys(["kernel", "is_id", "doubt"])
    p_id, cpu = np.ones(len(dataset.pool), np.float32), torch.device("cpu")
    batch = select(request, dataset, head=ClassHead(3), outputs=outputs, p_id=p_id, device=cpu, advice=advice, **unused)
    return positions(IDS, batch.ids)


def kinds_in(rows):
    return Counter(TRUTH[rows].tolist())


def noisy(right, seed=2):
    random = np.random.default_rng(seed)
    return np.where(random.random(len(TRUTH)) < right, TRUTH, random.integers(0, 4, len(TRUTH)))


def test_a_fallible_source_keeps_junk_out_and_brings_the_rare_class_in():
    said = noisy(0.87)
    assert np.mean(TRUTH[said == RARE] == RARE) < 0.3  # most that it calls rare is not
    alone, rows = kinds_in(picked(None)), picked(said)
    assert alone[JUNK] >= 20 and alone[RARE] <= 1
    assert kinds_in(rows)[JUNK] <= 1 and kinds_in(rows)[RARE] >= 3


def test_a_picks_place_does_not_tell_what_was_suggested():
    places = np.flatnonzero(TRUTH[picked(np.where(TRUTH == RARE, RARE, SILENT))] == RARE)
    assert len(places) >= 3 and places.min() < 15 <= places.max()


def test_a_random_source_costs_no_usable_images():
    assert np.mean([kinds_in(picked(noisy(0, seed)))[JUNK] for seed in range(3)]) <= kinds_in(picked(None))[JUNK]


@pytest.mark.parametrize("share", [1, 0.4])
def test_silence_on_a_kind_of_image_means_junk_but_is_checked(share):
    is_covered = (TRUTH != JUNK) & (np.random.default_rng(3).random(len(TRUTH)) < share)
    assert 1 <= kinds_in(picked(np.where(is_covered, TRUTH, SILENT)))[JUNK] <= 4


def test_a_list_of_one_class_does_not_make_junk_of_the_others():
    assert kinds_in(picked(np.where(TRUTH == 0, 0, SILENT)))[1] >= 1


def test_labels_refute_a_source_that_takes_a_class_for_junk():
    said, first = np.where(TRUTH == 1, JUNK, np.where(TRUTH == JUNK, 0, TRUTH)), np.flatnonzero(TRUTH == 0)[:10]
    checked = [row for row in picked(said, first) if said[row] == JUNK]
    assert len(checked) == 2
    assert kinds_in(picked(said, [*first, *checked], budget=200))[1] > round(0.07 * 200)


def test_a_batch_keeps_its_size_and_its_cap_where_the_usable_images_run_out():
    series = np.where(TRUTH == JUNK, np.arange(len(TRUTH)), len(TRUTH) + np.arange(len(TRUTH)) % 10)
    rows = picked(TRUTH, series=series)
    assert len(set(series[rows])) == 30 and kinds_in(rows)[JUNK] == 20
