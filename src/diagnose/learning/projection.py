"""Places images on a plane, so that those with like features lie together."""

import numpy as np

_LANDMARKS = 2000
_AXES = 50
_NEIGHBOURS = 4
_FEWEST = 5  # for t-SNE


def lay_out(features: np.ndarray, rows: np.ndarray, seed: int) -> np.ndarray:
    """Returns [len(rows), 2] in 0..1. A sample goes through t-SNE, and each other image lies among its nearest."""
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE
    from sklearn.neighbors import KNeighborsRegressor

    random = np.random.default_rng(seed)
    landmarks = np.sort(random.permutation(len(rows))[:_LANDMARKS])
    sample = features[rows[landmarks]]
    if len(rows) < _FEWEST or not np.ptp(sample, 0).any():
        return random.uniform(0.1, 0.9, (len(rows), 2)).astype(np.float32)
    axes = PCA(min(_AXES, *sample.shape), random_state=seed).fit(sample)
    blocks = (features[rows[start : start + 2048]] for start in range(0, len(rows), 2048))
    reduced = np.concatenate([axes.transform(block) for block in blocks])
    tsne = TSNE(perplexity=min(30, (len(sample) - 1) / 3), max_iter=500, random_state=seed)
    anchors = tsne.fit_transform(reduced[landmarks])
    places = KNeighborsRegressor(_NEIGHBOURS, weights=_closeness).fit(reduced[landmarks], anchors).predict(reduced)
    places[landmarks] = anchors
    return ((places - places.min(0)) / np.ptp(places, axis=0).clip(min=1e-9)).astype(np.float32)


def _closeness(distances: np.ndarray) -> np.ndarray:
    """Returns the neighbours' weights. They are steep, or an image with neighbours in two clusters lands between."""
    return ((distances[:, :1] + 1e-6) / (distances + 1e-6)) ** 8
