"""A folder's images as a project's probe sees them."""

import tempfile
from pathlib import Path

import numpy as np

from diagnose.engine.runner import Runner
from diagnose.jobs import Machine
from diagnose.learning.encoders.features import Features
from diagnose.learning.encoders.names import DEFAULT_PRETRAINED
from diagnose.project.creation import InitOptions, create_project
from diagnose.project.model import ProjectModel


def features_by_path(images: Path, **learner: object) -> dict[str, np.ndarray]:
    """Copies count once. The features are ResNet-18's, and are kept in the user's cache."""
    learner = {"encoder": DEFAULT_PRETRAINED, **learner}
    options = InitOptions.parse({"images": images, "classes": "any", "settings": {"learner": learner}})
    with tempfile.TemporaryDirectory() as root:
        state, _ = create_project(Path(root), options)
        model = ProjectModel.fit(state, Runner(Machine()))
        assert model.pipeline.features is not None
        matrix = np.array(model.run.get(model.pipeline.features, Features).matrix)
        return {state.items[key].path: row for key, row in zip(state.corpus, matrix, strict=True)}
