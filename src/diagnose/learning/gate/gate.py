"""The probability that an image is ID, learnt from a few labels and the unlabelled pool.

A straight boundary comes first. Where OOD labels get past it, the classes' own regions take a second look.
The result is multiplied by the image's nearness to the ID images, for junk of a kind that the pool never held.
Last, the costs of the two mistakes move the even odds, so that below one half it is cheaper to refuse an image.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from diagnose.data.dataset import Dataset
from diagnose.data.labels import ID_FROM
from diagnose.imaging.ids import positions
from diagnose.learning.gate import distance, lookalikes, threshold
from diagnose.learning.gate.boundary import fit_boundary, moments
from diagnose.learning.gate.near_images import NearImages
from diagnose.learning.networks import unit_rows

SAMPLE = 8000  # pool images that the gate learns from

_MAX_LABELS = 3000  # of each kind
_STRAY_OOD = 0.02  # so few OOD labels for each ID label do not show that the pool holds junk like the ID images
_DRY = 2  # a pool looks dry with fewer accepted images than this for each ID label
_JUNK_FROM = 0.75  # the quantile of the held-out OOD labels' scores that then gets even odds
_FARTHEST_MOVE = 20.0  # in log-odds
_FOOLED = 1.0  # so many OOD labels must have got past the boundary before there is a second look
_SHARE_FROM = 1000  # images, from which the ID share is estimated
_COSTS = ("leniency", "margin")


@dataclass(frozen=True)
class Gate:
    weights: dict[str, np.ndarray]

    def module(self) -> "GateModule":
        return GateModule({name: torch.tensor(values) for name, values in self.weights.items()})

    def without_costs(self) -> "Gate":
        """Returns the gate whose P(ID) is a plain probability, to pick and to count by."""
        return Gate({name: values for name, values in self.weights.items() if name not in _COSTS})

    def widened(
        self, spreads: float, features: np.ndarray, junk: np.ndarray, lengths: np.ndarray | None = None
    ) -> "Gate":
        """Returns the gate that accepts images so much farther off, unless one of the `junk` rows lies there."""
        if "margin" not in self.weights:
            return self
        weights = dict(self.module().named_buffers())
        margin = distance.wider_margin(weights, spreads)
        if (
            distance.nearness(torch.from_numpy(features[junk]) * _column(lengths, junk), weights, margin) >= ID_FROM
        ).any():
            return self
        return Gate(self.weights | {"margin": margin.numpy()})

    def p_id(self, features: np.ndarray, rows: np.ndarray, lengths: np.ndarray | None = None) -> np.ndarray:
        """Returns P(ID) of these rows of `features` and `lengths`."""
        module = self.module()
        parts = [np.zeros(0, np.float32)]
        for start in range(0, len(rows), 512):
            block = rows[start : start + 512]
            parts.append(module(torch.from_numpy(features[block]), _column(lengths, block)).numpy())
        return np.concatenate(parts)


class GateModule(nn.Module):
    mean: Tensor
    deviation: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__()
        for name, values in weights.items():
            self.register_buffer(name, values)

    def forward(self, features: Tensor, lengths: Tensor | float = 1.0) -> Tensor:
        """Returns each p_id. `lengths` [n, 1] undoes a scaling to unit length, which hides how far off an image is."""
        if not hasattr(self, "weight"):  # of a network that `diagnose train` saved without a gate
            return torch.full_like(features[:, 0], torch.nan)
        rows, weights = unit_rows(features, self.mean, self.deviation), dict(self.named_buffers())
        p_id = torch.sigmoid(rows @ self.weight + self.bias)
        if hasattr(self, "landmarks"):
            p_id = lookalikes.second_look(rows, p_id, weights)
        if "leniency" in weights:
            p_id = threshold.lenient(p_id, weights["leniency"])
        if not hasattr(self, "limit"):  # a model of format 1, or one with too few ID images to measure distance from
            return p_id
        return p_id * distance.nearness(features * lengths, weights, weights.get("margin", 0.0))


def _column(lengths: np.ndarray | None, rows: np.ndarray) -> Tensor:
    return torch.ones(len(rows), 1) if lengths is None else torch.from_numpy(lengths[rows])[:, None]


def gate_of_round(
    dataset: Dataset,
    ids: np.ndarray,
    features: np.ndarray,
    seed: int,
    lengths: np.ndarray | None = None,
    patients: np.ndarray | None = None,
) -> Gate:
    """Returns the gate for a round's sets. The arrays have the rows of the sorted `ids`."""
    known_id, known_ood, pool = (positions(ids, part) for part in (dataset.known_id, dataset.private.ids, dataset.pool))
    sampling = dataset.sampling
    at_random = pool[~np.isin(dataset.pool, sampling.asked)] if sampling else pool
    sample = np.sort(np.random.default_rng(seed).permutation(at_random)[:SAMPLE])
    positive, negative, unknown = (torch.from_numpy(features[rows]) for rows in (known_id, known_ood, sample))
    rows = np.r_[known_id, known_ood, sample]
    whose, scale = None if patients is None else patients[rows], sampling.scale if sampling else 1.0
    narrow = None if dataset.narrow is None else np.isin(dataset.known_id, dataset.narrow)
    return fit_gate(
        positive, negative, unknown, seed, _column(lengths, rows), whose, pool_scale=scale, is_narrow=narrow
    )


def fit_gate(
    known_id: Tensor,
    known_ood: Tensor,
    pool: Tensor,
    seed: int,
    lengths: Tensor | None = None,
    patients: np.ndarray | None = None,
    *,
    pool_scale: float = 1.0,
    is_narrow: np.ndarray | None = None,
) -> Gate:
    """Returns the gate for the features of three sets, each [n, d]. Without an ID label every image gets one half.

    `lengths` and `patients` have the rows of all three, in that order. Each pool image stands for `pool_scale`.
    `is_narrow` marks the ID labels that were sought in one corner of the pool.
    """
    features = torch.cat([part.cpu().float() for part in (known_id, known_ood, pool)])
    lengths = torch.ones(len(features), 1) if lengths is None else lengths
    patients = np.arange(len(features)) if patients is None else patients
    is_narrow = np.zeros(len(known_id), bool) if is_narrow is None else is_narrow
    images = NearImages(features, lengths, patients, np.random.default_rng(seed), seed)
    fitting = _Fitting(images, is_narrow, len(known_ood), pool_scale)
    if len(known_id) and len(fitting.accepted) >= distance.FEWEST:
        fitting.add_distance()
        fitting.add_second_look()
        fitting.add_leniency()
    return _as_gate(fitting.weights)


class _Fitting:
    """A gate as it grows from its boundary. The rows of `images` are the ID labels, the OOD labels and the pool."""

    def __init__(self, images: NearImages, is_narrow: np.ndarray, ood_count: int, pool_scale: float) -> None:
        self.images, features, random, id_count = images, images.features, images.random, len(is_narrow)
        id_rows, ood_rows, self.pool = np.split(np.arange(len(features)), [id_count, id_count + ood_count])
        self.ids, self.oods = (random.permutation(rows)[:_MAX_LABELS] for rows in (id_rows, ood_rows))
        self.labels = np.r_[self.ids, self.oods]
        self.is_id = self.labels < id_count
        labeled, pool = [features[self.ids], features[self.oods]], features[id_count + ood_count :]
        patients = images.patients[self.labels]
        self.weights, self.log_odds = fit_boundary(labeled, pool, patients, is_narrow[self.ids], random)
        self.held_out = torch.sigmoid(self.log_odds)  # each label's P(ID), by fits without its patient
        self.moved_out = 0.0  # the log-odds by which the boundary moves out, unless a second look follows
        is_accepted = _as_gate(self.weights).p_id(features.numpy(), self.pool) >= ID_FROM
        self.accepted, self.refused = np.r_[id_rows, self.pool[is_accepted]], self.pool[~is_accepted]
        self.looks_dry = is_accepted.sum() * pool_scale < _DRY * id_count

    def add_distance(self) -> None:
        """Adds the distance from the accepted images, and drops or moves a boundary that this does not bear out.

        In a pool with little junk the boundary learns to shut out the ID images that no label resembles yet, and then
        none of them is ever picked or answered.
        """
        images, weights, oods = self.images, self.weights, self.oods
        weights |= images.distance_from(self.accepted)
        strays = 1 if len(oods) == 1 else _STRAY_OOD * len(self.ids)  # one label alone may be a slip
        near_junk = len(images.near(oods, weights))
        is_needless = near_junk <= strays
        wider = images.wider_distance(self.refused, self.accepted, weights) if is_needless or self.looks_dry else None
        if wider and is_needless and len(oods) > 1 and len(images.near(oods, wider)) > near_junk:
            wider = None  # it has grown into junk that was kept out
        if wider and is_needless:
            weights |= wider | _no_boundary(len(self.accepted) + len(self.refused), images.features.shape[1])
            self.held_out = torch.ones_like(self.held_out)
        elif self.looks_dry and len(oods) > 1:
            # Labels are picked among the accepted images, so round by round they draw the boundary in. It is moved out
            # to where the OOD labels begin. If the pool is truly dry, the next picks are junk, and move it back.
            self.moved_out = -float(self.log_odds[~self.is_id].quantile(_JUNK_FROM).clamp(-_FARTHEST_MOVE, 0))
            weights |= wider or {}
        if is_needless:  # junk that distance turns away calls for no second look, which casts doubt on ID images
            self.held_out *= torch.from_numpy(self.is_id | np.isin(self.labels, images.near(oods, weights)))

    def add_second_look(self) -> None:
        """Adds the classes' regions, if OOD labels got past the boundary. Only without them does that move out."""
        if self.held_out[~self.is_id].sum() < _FOOLED or len(self.ids) < distance.FEWEST:
            self.weights["bias"] += self.moved_out
            return
        images, self.moved_out = self.images, 0.0
        is_used = np.r_[np.arange(len(self.ids)), np.arange(len(self.oods))] < lookalikes.MOST_LABELS
        self.labels, self.is_id = self.labels[is_used], self.is_id[is_used]
        labeled = [images.scaled(self.labels[side], self.weights) for side in (self.is_id, ~self.is_id)]
        pool = images.scaled(images.random.permutation(self.pool)[: lookalikes.MOST_OF_POOL], self.weights)
        regions, self.held_out = lookalikes.fit_lookalikes(
            labeled, pool, images.patients[self.labels], self.held_out[is_used], images.seed
        )
        self.weights |= regions

    def add_leniency(self) -> None:
        """Moves the even odds to where the two mistakes cost least."""
        images, weights = self.images, self.weights
        sample = images.random.permutation(len(images.features))[:_SHARE_FROM]
        p_id = _as_gate(weights).without_costs().p_id(images.features.numpy(), sample, images.lengths[:, 0].numpy())
        if self.moved_out:  # distance now stands nearly alone against the pool's junk
            weights["margin"] = torch.zeros(1)
        is_near = np.isin(self.labels, images.near(self.labels, weights, weights["margin"]))
        matters = self.is_id | is_near  # junk that lies far off is refused however lenient the boundary is
        most = threshold.MOST_WITH_LOOKALIKES if "landmarks" in weights else threshold.MOST_LENIENCY
        leniency = threshold.fit_leniency(self.held_out.numpy()[matters], self.is_id[matters], float(p_id.mean()), most)
        weights["leniency"] = torch.tensor([max(0.0, leniency - self.moved_out)])  # the labels' scores lack the move


def fit_distance_gate(features: Tensor, lengths: Tensor, seed: int) -> Gate:
    """Returns the gate for images that are all ID. It has no boundary, and so goes by nearness to them alone."""
    if len(features) < distance.FEWEST:
        return Gate({})
    mean, deviation = moments(features)
    nearness = distance.fit_distance(features * lengths, np.arange(len(features)), seed)
    return _as_gate({"mean": mean, "deviation": deviation, **_no_boundary(*features.shape), **nearness})


def _no_boundary(images: int, width: int) -> dict[str, Tensor]:
    """Weights that accept any image, as surely as so many ID images without junk warrant."""
    return {"weight": torch.zeros(width), "bias": torch.tensor([images + 1.0]).log()}


def _as_gate(weights: dict[str, Tensor]) -> Gate:
    return Gate({name: values.numpy().copy() for name, values in weights.items()})
