"""Plans and trains the network of masks. Projects and `diagnose train` both come here."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from diagnose.base.progress import working
from diagnose.imaging.limits import Unreadable
from diagnose.imaging.masks.plan import MaskPlan
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.fitting import Epoch, epoch_count, fit, objective_for
from diagnose.learning.networks import Network, network_weights, seeded
from diagnose.learning.objectives.supervised import ImageTensors, Supervised
from diagnose.learning.settings import MaskSettings
from diagnose.problems.segmentation.head import MASK_AUGMENTATIONS, MaskHead
from diagnose.problems.segmentation.network import planning
from diagnose.problems.segmentation.network.channels import PictureSupervised
from diagnose.problems.segmentation.network.items import MaskItems
from diagnose.problems.segmentation.network.patches import PatchSupervised
from diagnose.problems.segmentation.network.segmenter import Segmenter
from diagnose.problems.segmentation.network.unet import MaskDecoder

_FOR_PICTURES = dict(steps=400, batch_size=4, learning_rate=0.003)
_FOR_VOLUMES = dict(steps=900, batch_size=2, learning_rate=0.01)
_PRETRAINED_SHARE = 0.2  # of the learning rate


def steps_for(settings: MaskSettings, is_volumes: bool) -> int:
    """Returns the number of updates that the settings ask for."""
    return settings.steps or int((_FOR_VOLUMES if is_volumes else _FOR_PICTURES)["steps"])


def train_segmenter(
    settings: MaskSettings,
    labeled: MaskItems,
    pool: MaskItems | None,
    classes: int,
    *,
    pretrained: Pretrained | None,
    seed: int,
    device: torch.device,
) -> Segmenter:
    """Returns the network after a fixed number of steps, so that no mask has to be set aside to say when to stop."""
    settings = _with_defaults(settings, labeled.is_volumes)
    plan = _plan(settings, labeled)
    images, masks = _prepared_labels(labeled, plan)
    unjudged = [labeled.unjudged(row) for row in range(len(labeled))]
    untaught = planning.untaught_classes(masks, unjudged, classes)
    masks = [np.where(np.isin(mask, untaught), 0, mask) for mask in masks]
    plan = replace(plan, smallest=planning.plan_islands(masks, classes))
    unlabeled = _on_device(_prepared_pool(pool, plan), plan, device) if pool else None
    segmenter = Segmenter(plan=plan, outputs=classes + 1, width=settings.width)
    if plan.spacing:
        segmenter = replace(segmenter, strides=planning.strides_for(plan.patch, plan.spacing))
    else:
        blueprints = pretrained.blueprints if pretrained else None
        segmenter = replace(segmenter, encoder=settings.encoder_name, blueprints=blueprints)
    head, mirror = MaskHead.of(classes + 1, unjudged), planning.can_mirror(masks, classes)
    targets = _on_device(list(map(head.targets, masks, unjudged)), plan, device)
    last_step = settings.check_every * epoch_count(settings)

    def show_progress(epoch: Epoch) -> bool:
        working(f"Learning to outline: step {epoch.steps:,} of {last_step:,}")
        return False

    with seeded(seed, device):
        network = segmenter.network(pretrained)
        assert isinstance(network.head, MaskDecoder)
        network.head.rule_out(untaught)
        supervised = _supervised(network, head, _on_device(images, plan, device), targets, plan, mirror)
        last = fit(objective_for(settings, supervised, unlabeled), settings, device, show_progress)
    return replace(segmenter, weights=network_weights(last.network))


def _with_defaults(settings: MaskSettings, is_volumes: bool) -> MaskSettings:
    steps = steps_for(settings, is_volumes)
    return settings.with_defaults(
        **(_FOR_VOLUMES if is_volumes else _FOR_PICTURES),
        check_every=math.ceil(steps / math.ceil(steps / settings.check_every)),  # so that few steps go past the last
        encoder_share=_PRETRAINED_SHARE if settings.pretrained and not is_volumes else 1.0,
    )


def _plan(settings: MaskSettings, labeled: MaskItems) -> MaskPlan:
    channels = len(labeled.channels) or 1
    if not labeled.is_volumes:
        return MaskPlan([settings.input_size] * 2, channels=channels)
    grids, values = [], []
    for row in range(len(labeled)):
        image = labeled.open(row)
        grids.append(image.grid)
        mask = labeled.mask(row, image.grid)
        values += [planning.ct_values_in(series, mask) for series in image.channels if series]
    spacing = settings.spacing or planning.plan_spacing(grids)
    patch = planning.fitted_patch(settings.patch, spacing) if settings.patch else planning.plan_patch(grids, spacing)
    return MaskPlan(patch, spacing, planning.plan_window(values), channels=channels)


def _prepared_labels(labeled: MaskItems, plan: MaskPlan) -> tuple[list[np.ndarray], list[np.ndarray]]:
    images, masks = [], []
    for row in range(len(labeled)):
        working(f"Preparing mask {row + 1:,} of {len(labeled):,}")
        image = labeled.open(row)
        images.append(plan.prepare(image))
        masks.append(plan.prepare_mask(labeled.mask(row, image.grid), image))
    return images, masks


def _prepared_pool(pool: MaskItems, plan: MaskPlan) -> list[np.ndarray]:
    images = []
    for row in range(len(pool)):
        working(f"Preparing unlabelled image {row + 1:,} of {len(pool):,}")
        with suppress(Unreadable):  # junk may be anything
            images.append(plan.prepare(pool.open(row)))
    return images


def _supervised(
    network: Network, head: MaskHead, images: ImageTensors, targets: ImageTensors, plan: MaskPlan, mirror: bool
) -> Supervised:
    if isinstance(images, list) and isinstance(targets, list):
        return PatchSupervised(network, head, images, targets, plan, mirror)
    assert isinstance(images, Tensor) and isinstance(targets, Tensor)
    return PictureSupervised(
        network, head, images, targets, [*MASK_AUGMENTATIONS, "flip"] if mirror else MASK_AUGMENTATIONS
    )


def _on_device(arrays: Sequence[np.ndarray], plan: MaskPlan, device: torch.device) -> ImageTensors:
    """Volumes differ in shape, and so stay a list."""
    tensors = [torch.tensor(np.ascontiguousarray(array), device=device) for array in arrays]
    return tensors if plan.spacing or not tensors else torch.stack(tensors)
