"""Plans and trains the network of masks. Projects and `diagnose train` both come here."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from diagnose.base.progress import working
from diagnose.imaging.limits import Unreadable
from diagnose.imaging.masks.plan import MaskPlan
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.fitting import fit, objective_for, showing_steps
from diagnose.learning.networks import Network, network_weights, seeded
from diagnose.learning.objectives.supervised import ImageTensors, Supervised
from diagnose.learning.settings import MaskSettings
from diagnose.problems.segmentation.head import MASK_AUGMENTATIONS, MaskHead, Unjudged
from diagnose.problems.segmentation.network import lesions, planning
from diagnose.problems.segmentation.network.channels import PictureSupervised
from diagnose.problems.segmentation.network.items import MaskItems
from diagnose.problems.segmentation.network.patches import PatchSupervised
from diagnose.problems.segmentation.network.segmenter import Segmenter
from diagnose.problems.segmentation.network.unet import MaskDecoder

_FOR_PICTURES = dict(steps=400, batch_size=4, learning_rate=0.003)
_FOR_VOLUMES = dict(steps=900, batch_size=2, learning_rate=0.01)
_FOR_LESIONS = dict(steps=2000, batch_size=4, learning_rate=0.01)
_LESION_WIDTH = 2 / 3  # of the network's, which pays for those steps
_PRETRAINED_SHARE = 0.2  # of the learning rate


def steps_for(settings: MaskSettings, plan: MaskPlan) -> int:
    """Returns the number of updates that the settings ask for."""
    return settings.steps or int(_defaults(plan)["steps"])


def train_segmenter(
    settings: MaskSettings,
    labeled: MaskItems,
    pool: MaskItems | None,
    classes: int,
    *,
    pretrained: Pretrained | None,
    seed: int,
    device: torch.device,
    share: float = 1.0,
    suggested: MaskItems | None = None,
) -> Segmenter:
    """Returns the network after a fixed number of steps, so that no mask has to be set aside to say when to stop.

    It takes this `share` of the steps that the settings ask for. The `suggested` masks have no say in the plan.
    """
    plan = _plan(settings, labeled, classes)
    settings = _with_defaults(settings, plan, share)
    images, masks = _prepared_labels(labeled, plan)
    unjudged = [labeled.unjudged(row) for row in range(len(labeled))]
    untaught = planning.untaught_classes(masks, unjudged, classes)
    masks = [np.where(np.isin(mask, untaught), 0, mask) for mask in masks]
    plan = replace(plan, smallest=planning.plan_islands(masks, classes))
    if plan.of_lesions:
        plan = replace(plan, are_single=planning.single_classes(masks, classes))
    unlabeled = _on_device(_prepared_pool(pool, plan), plan, device) if pool else None
    segmenter = Segmenter(plan=plan, outputs=classes + 1, width=settings.width)
    if plan.spacing:
        segmenter = replace(segmenter, strides=planning.strides_for(plan.patch, plan.spacing))
    else:
        blueprints = pretrained.blueprints if pretrained else None
        segmenter = replace(segmenter, encoder=settings.encoder_name, blueprints=blueprints)
    mirror = planning.can_mirror(masks, classes)
    for image, mask, silent_on in _prepared_suggestions(suggested, plan) if suggested else ():
        images.append(image)
        masks.append(np.where(np.isin(mask, untaught), 0, mask))
        unjudged.append(silent_on)
    head = MaskHead.of(classes + 1, unjudged)
    targets = _on_device(list(map(head.targets, masks, unjudged)), plan, device)
    show_progress = showing_steps("Learning to outline", settings)

    with seeded(seed, device):
        network = segmenter.network(pretrained)
        assert isinstance(network.head, MaskDecoder)
        network.head.rule_out(untaught)
        supervised = _supervised(network, head, _on_device(images, plan, device), targets, plan, mirror)
        objective = objective_for(settings, supervised, unlabeled)
        last = fit(objective, settings, device, show_progress, suggested=len(images) - len(labeled))
    return replace(segmenter, weights=network_weights(last.network))


def _defaults(plan: MaskPlan) -> dict[str, float]:
    return _FOR_LESIONS if plan.of_lesions else _FOR_VOLUMES if plan.spacing else _FOR_PICTURES


def _with_defaults(settings: MaskSettings, plan: MaskPlan, share: float) -> MaskSettings:
    steps = math.ceil(share * steps_for(settings, plan))
    width = math.ceil(_LESION_WIDTH * settings.width) if plan.of_lesions else settings.width
    return settings.changed(steps=steps, width=width).with_defaults(
        **_defaults(plan),
        check_every=math.ceil(steps / math.ceil(steps / settings.check_every)),  # so that few steps go past the last
        encoder_share=_PRETRAINED_SHARE if settings.pretrained and not plan.spacing else 1.0,
    )


def _plan(settings: MaskSettings, labeled: MaskItems, classes: int) -> MaskPlan:
    channels = len(labeled.channels) or 1
    if not labeled.is_volumes:
        return MaskPlan([settings.input_size] * 2, channels=channels)
    grids, values, places = [], [], []
    for row in range(len(labeled)):
        image = labeled.open(row)
        grids.append(image.grid)
        mask = labeled.mask(row, image.grid)
        values += [planning.ct_values_in(series, mask) for series in image.channels if series]
        places.append(lesions.cells_of(image.grid.to_standard(mask), classes))
    spacing = settings.spacing or planning.plan_spacing(grids)
    of_lesions = lesions.are_lesions(places)
    planned = planning.plan_patch(grids, spacing, of_lesions=of_lesions)
    patch = planning.fitted_patch(settings.patch, spacing) if settings.patch else planned
    return MaskPlan(patch, spacing, planning.plan_window(values), channels=channels, of_lesions=of_lesions)


def _prepared_labels(labeled: MaskItems, plan: MaskPlan) -> tuple[list[np.ndarray], list[np.ndarray]]:
    images, masks = [], []
    for row in range(len(labeled)):
        working(f"Preparing mask {row + 1:,} of {len(labeled):,}")
        image = labeled.open(row)
        images.append(plan.prepare(image))
        masks.append(plan.prepare_mask(labeled.mask(row, image.grid), image))
    return images, masks


def _prepared_suggestions(suggested: MaskItems, plan: MaskPlan) -> Iterator[tuple[np.ndarray, np.ndarray, Unjudged]]:
    for row in range(len(suggested)):
        working(f"Preparing suggested mask {row + 1:,} of {len(suggested):,}")
        with suppress(Unreadable):  # junk may be anything
            image = suggested.open(row)
            mask = suggested.store.read_if_fitting(suggested.items[row].mask, image.grid)
            if mask is not None:
                yield plan.prepare(image), plan.prepare_mask(mask, image), suggested.unjudged(row)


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
        if plan.of_lesions:
            return lesions.LesionSupervised(network, head, images, targets, plan)
        return PatchSupervised(network, head, images, targets, plan, mirror)
    assert isinstance(images, Tensor) and isinstance(targets, Tensor)
    return PictureSupervised(
        network, head, images, targets, [*MASK_AUGMENTATIONS, "flip"] if mirror else MASK_AUGMENTATIONS
    )


def _on_device(arrays: Sequence[np.ndarray], plan: MaskPlan, device: torch.device) -> ImageTensors:
    """Volumes differ in shape, and so stay a list."""
    tensors = [torch.tensor(np.ascontiguousarray(array), device=device) for array in arrays]
    return tensors if plan.spacing or not tensors else torch.stack(tensors)
