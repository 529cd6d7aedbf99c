from functools import partial

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from diagnose.project.drift.grouping import guess_patients, may_be_one_series

PATIENTS, UNKNOWN = np.repeat(np.arange(10), 14), np.arange(140)
guess = partial(guess_patients, fewest=6)


def remainders(likeness, width):
    """Slices that share so much with their patient, and as much with their site."""
    random = np.random.default_rng(0)
    site, patients = random.normal(size=width), random.normal(size=(10, width))
    return np.sqrt(likeness) * (site + patients[PATIENTS]) + random.normal(size=(140, width))


def test_look_alikes_tell_patients():
    guessed = guess(remainders(0.2, 1000), UNKNOWN, [f"{row}.png" for row in UNKNOWN])
    assert adjusted_rand_score(PATIENTS, guessed) == 1


@pytest.mark.parametrize("pattern", ["{0}/{1}.png", "site/{0}/{1}/a.dcm", "case{0}_{1}.png", "{0}_t{1}x.nii.gz"])
def test_names_tell_them_where_looks_alone_do_not(pattern):
    faint = remainders(0.08, 200)
    guessed = guess(faint, UNKNOWN, list(map(pattern.format, PATIENTS, UNKNOWN)))
    assert adjusted_rand_score(PATIENTS, guessed) == 1
    assert adjusted_rand_score(PATIENTS, guess(faint, UNKNOWN, [f"{row}.png" for row in UNKNOWN])) < 0.5


@pytest.mark.parametrize("folders", [UNKNOWN % 7, PATIENTS // 5])
def test_folders_of_days_or_of_classes_are_no_patients(folders):
    guessed = guess(remainders(0.2, 1000), UNKNOWN, list(map("{}/{}.png".format, folders, UNKNOWN)))
    assert adjusted_rand_score(PATIENTS, guessed) == 1


def test_a_known_patient_stays_whole():
    guessed = guess(remainders(0, 1000), PATIENTS, [f"{row}.png" for row in UNKNOWN])
    assert adjusted_rand_score(PATIENTS, guessed) == 1


def test_a_few_kinds_of_image_are_not_a_few_patients():
    two_kinds = remainders(0, 1000) + remainders(1, 1000)[PATIENTS // 5 * 70]
    assert len(set(guess(two_kinds, UNKNOWN, [f"{row}.png" for row in UNKNOWN]))) == 6


def test_a_short_run_of_numbered_files_may_be_one_patients():
    numbered, named = ([pattern.format(row) for row in range(28)] for pattern in ("a/slice{}.png", "case{}_7.png"))
    assert may_be_one_series(numbered, 14) and not may_be_one_series(numbered, 2) and not may_be_one_series(named, 14)
