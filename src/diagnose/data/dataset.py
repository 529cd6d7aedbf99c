"""The sets that one round works on."""

from dataclasses import dataclass, replace

import numpy as np

from diagnose.imaging.ids import positions


def ood_target(class_count: int) -> int:
    """Returns the target that all OOD images share, which comes after the classes."""
    return class_count


@dataclass(frozen=True)
class Examples:
    """Images with the targets that a learner trains on."""

    ids: np.ndarray
    targets: np.ndarray

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True)
class KnownLabels:
    """What is known of some images. An off-target image has a class, but comes from another site."""

    ids: np.ndarray
    targets: np.ndarray
    on_target: np.ndarray

    def where(self, index: np.ndarray) -> "KnownLabels":
        return KnownLabels(self.ids[index], self.targets[index], self.on_target[index])

    def about(self, ids: np.ndarray) -> "KnownLabels":
        order = np.argsort(self.ids)
        return self.where(order[positions(self.ids[order], ids)])

    def joined(self, other: "KnownLabels") -> "KnownLabels":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return KnownLabels(*map(np.concatenate, pairs))

    def examples(self) -> Examples:
        order = np.argsort(self.ids)
        return Examples(self.ids[order], self.targets[order])


@dataclass(frozen=True)
class Sampling:
    """How a pool that is only a part stands for the whole."""

    asked: np.ndarray  # the ids of those that were not drawn at random
    scale: float  # how many images each of the others stands for


@dataclass(frozen=True)
class Corpus:
    """Every image that may be trained on or picked."""

    ids: np.ndarray  # sorted
    series: np.ndarray | None = None  # one number for all images of a series
    withheld: np.ndarray | None = None  # ids that are not to be offered
    patients: np.ndarray | None = None  # one number for all images of a patient, where those are known
    sampling: Sampling | None = None
    narrow: np.ndarray | None = None  # labelled ids that were sought in one corner of the pool, and are no fair sample


@dataclass(frozen=True)
class Dataset:
    """All that a learner and a strategy may see. It holds no label of a pool image."""

    labeled: Examples
    query: Examples
    private: Examples
    known_id: np.ndarray  # ids of the images that show the gate what is on target
    pool: np.ndarray  # sorted ids
    pool_series: np.ndarray | None
    pool_groups: np.ndarray | None = None  # over which a batch is to be spread
    sampling: Sampling | None = None
    narrow: np.ndarray | None = None  # as the corpus has them

    def narrowed(self, ids: np.ndarray, groups: np.ndarray | None) -> "Dataset":
        """Returns it with only those of the sorted `ids` in its pool. `groups` has a number for each of the `ids`."""
        stays = np.isin(self.pool, ids)
        return replace(
            self,
            pool=self.pool[stays],
            pool_series=None if self.pool_series is None else self.pool_series[stays],
            pool_groups=None if groups is None else groups[positions(ids, self.pool[stays])],
        )


def build_dataset(corpus: Corpus, labels: KnownLabels, fixed_query: Examples | None = None) -> Dataset:
    """Returns a round's sets. The query is the labelled on-target images, unless a `fixed_query` is given."""
    on_target = labels.where(labels.on_target).examples()
    query = on_target if fixed_query is None else fixed_query
    in_pool = np.ones(len(corpus.ids), bool)
    for ids in (labels.ids, query.ids, corpus.withheld):
        if ids is not None:
            in_pool[positions(corpus.ids, ids)] = False
    return Dataset(
        labeled=labels.examples(),
        query=query,
        private=labels.where(~labels.on_target).examples(),
        known_id=np.union1d(on_target.ids, query.ids),
        pool=corpus.ids[in_pool],
        pool_series=None if corpus.series is None else corpus.series[in_pool],
        sampling=corpus.sampling,
        narrow=corpus.narrow,
    )
