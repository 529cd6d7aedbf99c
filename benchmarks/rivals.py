"""scikit-activeml's strategies for low budgets, with its defaults, on the features that ours get."""

from typing import Any

import numpy as np
import torch
from skactiveml import pool
from skactiveml.classifier import SklearnClassifier
from sklearn.cluster import MiniBatchKMeans
from sklearn.linear_model import LogisticRegression

from diagnose.selection.batch import Batch
from diagnose.selection.strategy import Inputs, Kernel, Need, Strategy


class Rival(Strategy):
    """OOD is one more class to it, as it is to the paper's baselines."""

    needs = Need.FEATURES

    def query(self, features: np.ndarray, labels: np.ndarray, budget: int, seed: int) -> np.ndarray:
        raise NotImplementedError

    def pick(self, inputs: Inputs, batch: Batch, kernel: Kernel) -> None:
        assert inputs.labeled.labels is not None
        features = torch.cat([inputs.pool.features(), inputs.labeled.features()]).cpu().numpy()
        labels = np.r_[np.full(len(inputs.pool), np.nan), inputs.labeled.labels.cpu().numpy()]
        for index in self.query(features, labels, batch.budget, int(batch.random.integers(1 << 31))):
            if batch.open[index]:
                batch.add(int(index))
        batch.fill(batch.priority)


class TypiClust(Rival):
    """With mini-batch k-means, which its authors use past 50 clusters."""

    def query(self, features: np.ndarray, labels: np.ndarray, budget: int, seed: int) -> np.ndarray:
        return pool.TypiClust(random_state=seed, cluster_algo=MiniBatchKMeans).query(
            features, labels, batch_size=budget
        )


class ProbCover(Rival):
    def query(self, features: np.ndarray, labels: np.ndarray, budget: int, seed: int) -> np.ndarray:
        return pool.ProbCover(random_state=seed).query(features, labels, batch_size=budget)


class DropQuery(Rival):
    """With a classifier like the probe."""

    def query(self, features: np.ndarray, labels: np.ndarray, budget: int, seed: int) -> np.ndarray:
        classifier: Any = SklearnClassifier(
            LogisticRegression(C=10, class_weight="balanced", max_iter=1000), random_state=seed
        )
        return pool.DropQuery(random_state=seed).query(features, labels, classifier, batch_size=budget)


RIVALS = {rival.__name__.lower(): rival for rival in (TypiClust, ProbCover, DropQuery)}
