"""A linear head fitted on a frozen encoder, from which fine-tuning starts.

A random head's first gradients wreck pretrained features (Kumar et al., 2022). A fitted one is already a good model.
"""

import numpy as np
import torch
from torch import Tensor

from diagnose.learning.encoders.encoder import Encoder
from diagnose.learning.head import Head, Ordinal
from diagnose.learning.linear import fit_linear
from diagnose.learning.networks import StagesHead, stage_means

PROBE_C = 10.0
RIDGE = 1.0
_FLOOR = 0.3  # of the mean deviation: a few labels can leave a channel nearly silent by chance


def fit_probe(encoder: Encoder, task: Head, images: Tensor, targets: np.ndarray) -> StagesHead:
    """`images` are the labelled ones, uint8 [n, 3, h, w] on the encoder's device."""
    encoder.eval()
    with torch.no_grad():
        means = torch.cat([stage_means(encoder(batch / 255)) for batch in images.split(64)]).cpu()
    spread = means.std(0, correction=0)
    mean, deviation = means.mean(0), spread.clamp(min=_FLOOR * float(spread.mean()) + 1e-6)
    features = torch.nn.functional.normalize((means - mean) / deviation).numpy()
    if isinstance(task, Ordinal):
        weight, bias = fit_grades(features, targets)
    else:
        weight, bias = fit_linear(features, targets, task.outputs, PROBE_C)
    head = StagesHead(means.shape[1], len(weight))
    fitted = {"linear.weight": torch.tensor(weight), "linear.bias": torch.tensor(bias)}
    head.load_state_dict({"mean": mean, "deviation": deviation, **fitted})
    return head.to(images.device)


def fit_grades(features: np.ndarray, grades: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ridge regression, stretched so that its answers on new images vary as much as the grades do.

    Unstretched, nearly every answer rounds to the middle grade. Returns a weight [1, d] and a bias [1].
    """
    from sklearn.linear_model import RidgeCV

    if len(np.unique(grades)) < 2:
        return np.zeros((1, features.shape[1])), grades[:1].astype(float)
    # With a scoring function the stored results are each image's answer when it was left out.
    ridge = RidgeCV([RIDGE], scoring="neg_mean_squared_error", store_cv_results=True).fit(features, grades)
    stretch = grades.std() / max(float(ridge.cv_results_.std()), 1e-6)
    weight = stretch * ridge.coef_
    return weight[None], np.array([grades.mean() - features.mean(0) @ weight])
