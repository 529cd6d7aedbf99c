"""Tests that a wrong Variance-Aware Training would fail."""

import copy

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from diagnose.jobs.training import Regimen
from diagnose.learning.encoders.architectures import make_encoder
from diagnose.learning.networks import seeded, to_tensor
from diagnose.learning.objectives import vat
from diagnose.learning.objectives.supervised import Supervised
from diagnose.problems.classification.head import PlainClassHead
from helpers import slices

CPU = torch.device("cpu")


def pixels(count, seed=0):
    return to_tensor(np.repeat(slices(count, seed=seed, size=32)[0][..., None], 3, 3), CPU)


def objective(strength, late=False, augmentations=(), **variants):
    with seeded(0, CPU):
        network = PlainClassHead(3).network(make_encoder("resnet18-small", 32))
        plain = Supervised(network, PlainClassHead(3), pixels(9), torch.arange(9) % 3, augmentations)
        return vat.VarianceAware(
            plain, pixels(12, 1), Regimen.parse({}).with_defaults(vat_lambda=strength, vat_late=late, **variants)
        )


def plain_statistics(maps):
    return torch.cat([torch.cat([m.mean((2, 3)), (m.var((2, 3), correction=0) + 1e-6).sqrt()], 1) for m in maps], 1)


def flat_gradient(loss, module):
    return torch.cat(
        [part.flatten() for part in torch.autograd.grad(loss, list(module.parameters()), retain_graph=True)]
    )


@pytest.mark.parametrize("late", [False, True])
def test_the_encoder_gets_minus_lambda_times_the_unreversed_gradient(late):
    strength, rows = 0.3, torch.arange(6)
    ours = objective(strength, late).double()
    network = ours.supervised.network
    network.encoder.register_forward_pre_hook(lambda _, given: given[0].double())
    network.head.linear.register_forward_pre_hook(lambda _, given: given[0].double())
    ours.discriminator.register_forward_pre_hook(lambda _, given: given[0].double())
    with seeded(1, CPU):
        total, _ = ours(rows)
    with seeded(1, CPU):
        partners, is_labeled = vat.sample_auxiliary(rows, 9, 12)
    maps = network.encoder(ours.images[torch.cat([rows, partners])] / 255)
    task_loss = F.cross_entropy(network.head([stage[:6] for stage in maps]), rows % 3)
    statistics = plain_statistics(maps[-1:] if late else maps)
    guesses = ours.discriminator(torch.cat([statistics[:6], statistics[6:]], 1))[:, 0]
    unreversed = F.binary_cross_entropy(guesses.sigmoid(), is_labeled.double())
    assert total.item() == pytest.approx((task_loss + strength * unreversed).item())
    from_discriminator = flat_gradient(total, network.encoder) - flat_gradient(task_loss, network.encoder)
    expected = -strength * flat_gradient(unreversed, network.encoder)
    assert expected.norm() > 1e-3 and (from_discriminator - expected).norm() < 1e-5 * expected.norm()
    torch.testing.assert_close(
        flat_gradient(total, ours.discriminator),
        strength * flat_gradient(unreversed, ours.discriminator),
        rtol=1e-4,
        atol=1e-6,
    )


@pytest.mark.parametrize("maps", [torch.full((2, 3, 4, 4), 5.0), torch.randn(2, 3, 1, 1), torch.zeros(2, 3, 4, 4)])
def test_constant_and_one_pixel_maps_have_finite_gradients(maps):
    statistics = vat.fuse([maps.requires_grad_()])
    statistics.sum().backward()
    assert statistics.isfinite().all() and maps.grad.isfinite().all()
    assert statistics[:, 3:].max() < 0.002


def test_the_sampler_flips_a_fair_coin_and_never_pairs_an_image_with_itself():
    rows = torch.arange(5).repeat(8000)
    with seeded(0, CPU):
        partners, is_labeled = vat.sample_auxiliary(rows, 5, 50)
    assert not (partners == rows).any() and is_labeled.equal(partners < 5)
    assert is_labeled.float().mean() == pytest.approx(0.5, abs=0.01)
    assert np.bincount(partners[rows == 2], minlength=55)[[0, 1, 3, 4]] == pytest.approx(1000, rel=0.1)
    assert np.bincount(partners)[5:] == pytest.approx(np.full(50, 400), rel=0.2)
    assert not vat.sample_auxiliary(torch.zeros(100, dtype=torch.long), 1, 3)[1].any()


def test_both_sources_are_augmented():
    ours, seen = objective(0.1, augmentations=["gamma"]), []
    ours.supervised.network.encoder.register_forward_pre_hook(lambda _, given: seen.append(given[0]))
    with seeded(0, CPU):
        ours(torch.arange(9))
    assert len(seen[0]) == 18
    assert not (seen[0][:, None] == ours.images[None] / 255).flatten(2).all(2).any()


def test_at_lambda_zero_the_pool_moves_only_the_batch_statistics():
    ours = objective(0.0)
    alone = copy.deepcopy(ours.supervised)
    for mode, same in (("eval", True), ("train", False)):
        for module in (ours, alone):
            getattr(module, mode)()
        first, second = (
            flat_gradient(m(torch.arange(9))[0], n.network) for m, n in ((ours, ours.supervised), (alone, alone))
        )
        assert torch.allclose(first, second, atol=1e-5) == same


def test_the_ramp_scales_lambda_and_the_discriminators_accuracy_is_counted():
    rows, ours, guessed = torch.arange(9), objective(0.8, vat_ramp=4).eval(), []
    ours.discriminator.register_forward_hook(lambda *given: guessed.append(given[2][:, 0].detach()))
    with seeded(1, CPU):
        is_labeled = vat.sample_auxiliary(rows, 9, 12)[1]
    added = []
    for _ in range(5):
        with seeded(1, CPU), torch.no_grad():
            added.append(float(ours(rows)[0] - ours.supervised(rows)[0]))
    loss = float(F.binary_cross_entropy_with_logits(guessed[0], is_labeled.float()))
    assert added == pytest.approx([share * 0.8 * loss for share in (0.25, 0.5, 0.75, 1, 1)], abs=1e-5)
    assert ours.take_discriminator_accuracy() == pytest.approx(float(((guessed[0] > 0) == is_labeled).float().mean()))


def test_normalised_statistics_have_no_mean_over_the_batch():
    ours, seen = objective(0.1, vat_normalised=True), []
    ours.discriminator.register_forward_pre_hook(lambda _, given: seen.append(torch.cat(given[0].detach().chunk(2, 1))))
    ours(torch.arange(9))
    assert seen[0].mean(0).abs().max() < 1e-3 and seen[0].std(0, correction=0).median() == pytest.approx(1, abs=0.01)
