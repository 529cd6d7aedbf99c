"""The learners of a round: a probe, a fine-tuned encoder, or a network trained from scratch."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from diagnose.data.dataset import Examples
from diagnose.data.images import Images, read_letterboxed
from diagnose.learning.cases.features import PartCache
from diagnose.learning.cases.fitting import AllParts, fit_case_layer
from diagnose.learning.encoders.architectures import make_encoder
from diagnose.learning.encoders.features import Features
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.fitting import Epoch, fit, objective_for
from diagnose.learning.head import Head
from diagnose.learning.linear import fit_with_pseudo_labels
from diagnose.learning.model import Model
from diagnose.learning.networks import Network, Weights, network_weights, run_network, seeded, to_tensor
from diagnose.learning.objectives.supervised import Supervised
from diagnose.learning.pooled_probe import fit_pooled_probe
from diagnose.learning.settings import LearnerSettings
from diagnose.learning.teaching.starts import Prior, fit_from_prior

TARGET_ACCURACY = 0.99
MAX_UNLABELED = 4000
_SMALL_ENCODER_RATE = 0.01  # of the authors' code, at which it needs fewer epochs than at the paper's


def train(
    settings: LearnerSettings,
    labeled: Examples,
    head: Head,
    *,
    images: Images,
    features: Features | None,
    pretrained: Pretrained | None,
    seed: int,
    device: torch.device,
    unlabeled: np.ndarray | None = None,
    patients: np.ndarray | None = None,
    all_parts: AllParts | None = None,
    parts: PartCache | None = None,
    prior: Prior | None = None,
) -> Model:
    """Returns the trained model. The pretrained learners need `features` and `pretrained`.

    `unlabeled` has the ids of pool images for pseudo-labels and for Variance-Aware Training. Features that are
    pooled in several ways need the `patients` of the labelled images. With `all_parts`, a probe sees every part of
    its items, and takes the features of those `parts` in place of `features`. Either kind of planned
    model sets out from the `prior` that suggestions have taught.
    """
    size = settings.size(images.natural_size)
    pool = labeled.ids[:0] if unlabeled is None else np.random.default_rng(seed).permutation(unlabeled)[:MAX_UNLABELED]
    standardised = Examples(labeled.ids, head.standardised(labeled.targets))
    model = Model(
        learner=settings.name, encoder=settings.encoder_name, input_size=size, outputs=head.outputs, grid=settings.grid
    )
    if settings.pretrained:
        assert pretrained is not None
        if all_parts:
            assert parts is not None and patients is not None
            probe = fit_case_layer(parts, all_parts, standardised, patients, head, settings.probe_c, seed, prior)
            model = replace(model, over_parts=list(all_parts.over_parts))
        elif prior:
            assert features is not None and patients is not None
            probe = fit_from_prior(prior, features, standardised, patients, head, settings.probe_c)
        else:
            assert features is not None
            probe = _fit_probe(settings, standardised, pool, features, head, patients if pretrained.pooling else None)
        model = replace(model, weights=probe, pooling=list(pretrained.pooling))
        model = replace(model, blueprints=pretrained.blueprints, encoder_digest=pretrained.digest)
    if settings.name != "probe":
        pixels = to_tensor(read_letterboxed(images, labeled.ids, size), device)
        pool_pixels = to_tensor(read_letterboxed(images, pool, size), device) if settings.uses_vat else None
        with seeded(seed, device):
            if settings.pretrained:  # from the probe, since a random head wrecks the features (Kumar et al., 2022)
                start = model.network(pretrained)
            else:
                start = xavier(head.network(make_encoder(model.encoder, size)))
            network = _fit_network(settings, start, head, pixels, standardised.targets, pool_pixels)
        model = replace(model, weights=network_weights(network))
    return model.with_last_layer(head.unstandardised(model.last_layer, labeled.targets))


def xavier(network: Network) -> Network:
    """Returns the network with its weights drawn anew, as the paper draws them."""
    for module in network.modules():
        if isinstance(module, nn.Conv2d | nn.Linear):
            nn.init.xavier_uniform_(module.weight)
            if module.bias is not None:
                nn.init.zeros_(module.bias)
    return network


def _fit_probe(
    settings: LearnerSettings,
    labeled: Examples,
    pool: np.ndarray,
    features: Features,
    head: Head,
    patients: np.ndarray | None,
) -> Weights:
    rows = features.of(labeled.ids)
    if patients is not None:
        assert features.widths is not None
        layer = fit_pooled_probe(rows, features.widths, labeled.targets, patients, head, settings.probe_c)
    elif settings.pseudo_labels and len(pool):
        layer = fit_with_pseudo_labels(rows, labeled.targets, head.outputs, settings.probe_c, features.of(pool))
    else:
        layer = head.fit_probe(rows, labeled.targets, settings.probe_c)
    return layer.as_weights() | {"head.mean": np.array(features.mean), "head.deviation": np.array(features.deviation)}


def _fit_network(
    settings: LearnerSettings, network: Network, head: Head, images: Tensor, targets: np.ndarray, pool: Tensor | None
) -> nn.Module:
    if settings.pretrained:
        settings = settings.with_defaults(**head.tuning_defaults)
        head = head.balanced(targets, images.device)
    elif settings.encoder_name == "resnet18-small":
        settings = settings.with_defaults(learning_rate=_SMALL_ENCODER_RATE)
    supervised = Supervised(network, head, images, torch.tensor(targets, device=images.device), settings.augmentations)
    stop = None if settings.pretrained else partial(_fits_its_labels, supervised)
    return fit(objective_for(settings, supervised, pool), settings, images.device, stop).network


def _fits_its_labels(supervised: Supervised, epoch: Epoch) -> bool:
    # The running figure comes free, but uses each batch's own statistics; the saved model must pass too.
    if epoch.accuracy < (0.9 if supervised.augmentations else TARGET_ACCURACY):
        return False
    is_right = supervised.head.hits(run_network(epoch.network, supervised.images), supervised.targets)
    return float(is_right.double().mean()) >= TARGET_ACCURACY
