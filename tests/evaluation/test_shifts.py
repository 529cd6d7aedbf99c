import numpy as np
import pytest
import scipy

from diagnose.evaluation.shifts import Whitening, patient_means, rise_in_share, shift_in_mean


def test_whitening_is_that_of_the_regularised_covariance():
    random = np.random.default_rng(0)
    fitted, other = random.normal(size=(2, 12, 20)) * np.arange(1, 21)
    centred = fitted - fitted.mean(0)
    scatter = centred.T @ centred
    expected = (other - fitted.mean(0)) @ scipy.linalg.sqrtm(
        np.linalg.inv(np.eye(20) + scatter / (0.01 * scatter.trace()))
    )
    assert Whitening.fit(fitted, 0.01).remainders(other) == pytest.approx(expected)


def test_images_that_are_all_alike_explain_nothing():
    assert Whitening.fit(np.ones((4, 3)), 0.01).remainders(np.full((1, 3), 3.0)).tolist() == [[2, 2, 2]]


@pytest.mark.parametrize("distance", [0, 2])
def test_the_shift_is_unbiased_and_its_p_holds_for_slices_of_few_patients(distance):
    random = np.random.default_rng(0)
    patients, shifts = np.repeat(np.arange(10), 14), []
    for _ in range(300):
        new = random.normal(size=(10, 50))[patients] + random.normal(size=(140, 50)) + distance / np.sqrt(50)
        shifts.append(shift_in_mean(patient_means(new, patients), np.sqrt(2) * random.normal(size=(60, 50))))
    sizes, p = np.array(shifts).T
    assert sizes.mean() == pytest.approx(distance**2, abs=0.3)
    assert np.mean(p < 0.05) > 0.6 if distance else 0.02 < np.mean(p < 0.05) < 0.1


def test_a_share_counts_each_patient_once():
    new, known = np.arange(10) < 4, np.arange(50) < 5
    expected = scipy.stats.hypergeom.sf(3, 60, 9, 10)
    for slices in (1, 14):
        rise = rise_in_share(new.repeat(slices), np.arange(10).repeat(slices), known, np.arange(50))
        assert rise == pytest.approx((0.3, expected))
