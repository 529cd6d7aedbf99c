"""The objectives that learn masks from the unlabelled pool, against their formulas."""

import nibabel
import numpy as np
import pytest
import torch
from torch import nn

from diagnose.imaging.files import Files
from diagnose.imaging.masks.image import MaskImage
from diagnose.imaging.series import Series, opener
from diagnose.imaging.stacks import split_series
from diagnose.learning.objectives.mean_teacher import MeanTeacher
from diagnose.learning.objectives.supervised import Supervised
from diagnose.learning.settings import MaskSettings
from diagnose.problems.segmentation.head import MaskHead
from diagnose.problems.segmentation.network.fitting import train_segmenter

ROWS, CPU = torch.arange(2), torch.device("cpu")


def teacher_of_thresholds(warm_up):
    """Its labelled images are white and all class 1, its pool is black, and the network calls black class 2."""
    network = nn.Conv2d(3, 3, 1)
    nn.init.zeros_(network.weight)
    network.bias.data = torch.tensor([0.0, 0, 1])
    white = torch.full((2, 3, 9, 9), 255, dtype=torch.uint8)
    plain = Supervised(network, MaskHead(3), white, torch.ones(2, 9, 9, dtype=torch.uint8))
    return MeanTeacher(plain, torch.zeros_like(white), warm_up), plain, network


def test_the_teacher_joins_after_the_warm_up_with_a_labelled_box_in_each_pool_image():
    objective, plain, network = teacher_of_thresholds(warm_up=1)
    assert objective(ROWS)[0] == plain(ROWS)[0]
    seen = []
    network.register_forward_pre_hook(lambda _, given: seen.append(given[0]))
    loss, _ = objective(ROWS)
    is_white = seen[-1][:, 0] == 1
    assert is_white.sum((1, 2)).tolist() == [81, 81, 36]
    assert loss == MaskHead(3).loss(network(seen[-1]), torch.where(is_white, 1, 2))


def test_the_teacher_follows_the_network_by_a_running_average():
    objective, _, network = teacher_of_thresholds(warm_up=0)
    objective(ROWS)
    network.bias.data = torch.tensor([1.0, 0, 0])
    same = [objective(ROWS)[0].item() for _ in range(30)]
    # The old bias keeps a share of 0.97 ** steps, and so the teacher's answer turns when that falls below a half.
    assert np.flatnonzero(np.abs(np.diff(same)) > 1e-3).tolist() == [int(np.log(0.5) / np.log(0.97)) - 1]


class Balls:
    """Volumes with one bright ball each."""

    is_volumes, channels = True, ()

    def __init__(self, folder, seeds):
        self.files, self.names = Files(folder), [f"{seed}.nii" for seed in seeds]
        for seed, name in zip(seeds, self.names, strict=True):
            random = np.random.default_rng(seed)
            ball = np.linalg.norm(np.indices((16, 16, 16)).T - random.uniform(6, 10, 3), axis=-1) < 5
            voxels = (ball + random.uniform(0, 0.4, ball.shape)).astype(np.float32)
            nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), folder / name)

    def __len__(self):
        return len(self.names)

    def open(self, row):
        (stack,) = split_series({self.names[row]: self.files.header(self.names[row])})
        return MaskImage.of(Series(opener(self.files, None), stack, None), self.files)

    def mask(self, row, grid):
        return np.uint8(self.open(row).voxels(0) > 0.7)

    def unjudged(self, row):
        return ()


@pytest.mark.parametrize("objective", ["mean-teacher", "vat"])
def test_volumes_are_learnt_with_the_pool(tmp_path, objective):
    def trained(pool, steps):
        settings = MaskSettings.parse(dict(objective=objective, steps=steps, width=8, precision="fp32"))
        return train_segmenter(settings, Balls(tmp_path, [0, 1]), pool, 1, pretrained=None, seed=0, device=CPU)

    pool, unseen = Balls(tmp_path, [2, 3]), Balls(tmp_path, [6])
    one, other = trained(pool, 4), trained(Balls(tmp_path, [4, 5]), 4)
    assert any(not np.array_equal(values, other.weights[name]) for name, values in one.weights.items())
    found, truth = trained(pool, 60).predictor(CPU).predict_mask(unseen.open(0)), unseen.mask(0, None)
    assert 2 * (found & truth).sum() / (found.sum() + truth.sum()) > 0.85
