"""Plans and trains a network that outlines. Projects and `diagnose train` both come here."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from diagnose.base.progress import working
from diagnose.imaging.limits import Unreadable
from diagnose.imaging.masks.grid import VoxelGrid
from diagnose.imaging.masks.plan import MaskPlan
from diagnose.imaging.series import Series
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.fitting import Recipe, seeded
from diagnose.learning.mask_settings import MaskSettings
from diagnose.learning.model import network_weights
from diagnose.learning.networks import Network
from diagnose.learning.objectives.supervised import Supervised
from diagnose.learning.settings import Augmentation
from diagnose.learning.trainer import Epoch, train_objective
from diagnose.problems.segmentation.head import Outlining, Unjudged
from diagnose.problems.segmentation.network import planning
from diagnose.problems.segmentation.network.patches import PatchSupervised
from diagnose.problems.segmentation.network.segmenter import Segmenter
from diagnose.problems.segmentation.network.unet import MaskDecoder

CHECK_EVERY = 20
_FOR_PICTURES: tuple[Augmentation, ...] = ("tilt", "elastic", "zoom", "shading")


class Items(Protocol):
    """Some items, each read when it is asked for, since a few CT volumes fill the memory."""

    @property
    def is_volumes(self) -> bool: ...

    def __len__(self) -> int: ...

    def open(self, row: int) -> tuple[Series, VoxelGrid]: ...

    def mask(self, row: int, grid: VoxelGrid) -> np.ndarray: ...

    def unjudged(self, row: int) -> Unjudged: ...


def steps_for(settings: MaskSettings, is_volumes: bool) -> int:
    return settings.steps or (900 if is_volumes else 400)


def train_segmenter(
    settings: MaskSettings,
    labeled: Items,
    pool: Items | None,
    classes: int,
    *,
    pretrained: Pretrained | None,
    seed: int,
    device: torch.device,
) -> Segmenter:
    """A fixed number of steps, so that no mask has to be set aside to say when to stop."""
    plan = _plan(settings, labeled)
    images, masks = [], []
    for row in range(len(labeled)):
        working(f"Preparing mask {row + 1:,} of {len(labeled):,}")
        series, grid = labeled.open(row)
        images.append(plan.prepare(series, grid))
        masks.append(plan.prepare_mask(labeled.mask(row, grid), series, grid))
    unjudged = [labeled.unjudged(row) for row in range(len(labeled))]
    untaught = planning.untaught_classes(masks, unjudged, classes)
    masks = [np.where(np.isin(mask, untaught), 0, mask) for mask in masks]
    plan = replace(plan, smallest=planning.plan_islands(masks, classes))
    unlabeled = _prepared(pool, plan) if pool else []
    segmenter = Segmenter(plan, classes + 1, settings.width)
    if plan.spacing:
        segmenter = replace(segmenter, strides=planning.strides_for(plan.patch, plan.spacing))
    else:
        segmenter = replace(
            segmenter, encoder=settings.encoder_name, blueprints=pretrained.blueprints if pretrained else None
        )
    recipe = _recipe(settings, labeled.is_volumes)
    steps = recipe.epochs * (recipe.epoch_steps or 1)

    def tell(epoch: Epoch) -> bool:
        working(f"Learning to outline: step {epoch.steps:,} of {steps:,}")
        return False

    with seeded(seed, device):
        network = segmenter.network(pretrained)
        assert isinstance(network.head, MaskDecoder)
        network.head.rule_out(untaught)
        supervised = _objective(network, images, masks, unjudged, plan=plan, classes=classes, device=device)
        network, _ = train_objective(supervised, recipe, _on_device(unlabeled, plan, device), device, tell)
    return replace(segmenter, weights=network_weights(network))


def _plan(settings: MaskSettings, labeled: Items) -> MaskPlan:
    if not labeled.is_volumes:
        return MaskPlan([settings.input_size] * 2)
    grids, values = [], []
    for row in range(len(labeled)):
        series, grid = labeled.open(row)
        grids.append(grid)
        values.append(planning.outlined_ct_values(series, labeled.mask(row, grid)))
    spacing = settings.spacing or planning.plan_spacing(grids)
    patch = planning.fitted_patch(settings.patch, spacing) if settings.patch else planning.plan_patch(grids, spacing)
    return MaskPlan(patch, spacing, planning.plan_window(values))


def _prepared(pool: Items, plan: MaskPlan) -> list[np.ndarray]:
    images = []
    for row in range(len(pool)):
        working(f"Preparing unlabelled image {row + 1:,} of {len(pool):,}")
        with suppress(Unreadable):  # junk may be anything
            images.append(plan.prepare(*pool.open(row)))
    return images


def _objective(
    network: Network,
    images: list[np.ndarray],
    masks: list[np.ndarray],
    unjudged: list[Unjudged],
    *,
    plan: MaskPlan,
    classes: int,
    device: torch.device,
) -> Supervised:
    task, mirror = Outlining.of(classes + 1, unjudged), planning.can_mirror(masks, classes)
    inputs = _on_device(images, plan, device)
    targets = _on_device(list(map(task.targets, masks, unjudged)), plan, device)
    if isinstance(inputs, list) and isinstance(targets, list):
        return PatchSupervised(network, task, inputs, targets, plan, mirror)
    assert isinstance(inputs, Tensor) and isinstance(targets, Tensor)
    return Supervised(network, task, inputs, targets, (*_FOR_PICTURES, "flip") if mirror else _FOR_PICTURES)


def _on_device(arrays: Sequence[np.ndarray], plan: MaskPlan, device: torch.device) -> Tensor | list[Tensor]:
    """Volumes differ in shape, and so stay a list."""
    tensors = [torch.tensor(np.ascontiguousarray(each), device=device) for each in arrays]
    return tensors if plan.spacing or not tensors else torch.stack(tensors)


def _recipe(settings: MaskSettings, is_volumes: bool) -> Recipe:
    steps = steps_for(settings, is_volumes)
    length = math.ceil(steps / math.ceil(steps / CHECK_EVERY))
    return Recipe(
        "adam",
        settings.learning_rate or (0.01 if is_volumes else 0.003),
        math.ceil(steps / length),
        settings.batch_size or (2 if is_volumes else 4),
        cosine=True,
        precision=settings.precision,
        epoch_steps=length,
        vat_lambda=settings.vat_lambda if settings.objective == "vat" else None,
        teacher_after=steps // 3 if settings.objective == "mean-teacher" else None,
        encoder_share=0.2 if settings.pretrained and not is_volumes else 1.0,
    )
