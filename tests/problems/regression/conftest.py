import shutil

import pytest

from diagnose import Project
from diagnose.project.folder import ProjectFolder
from helpers import TINY_ENCODER, cli


@pytest.fixture(scope="package")
def phantom(tmp_path_factory):
    folder = tmp_path_factory.mktemp("numbers")
    cli("phantom", folder, "--task", "regression", "--count", 90)
    Project.create(folder / "project", images=folder / "images", task="regression", encoder=TINY_ENCODER, input_size=32)
    return folder


@pytest.fixture
def project(phantom, tmp_path):
    """It has no labels. All copies share one cache."""
    shutil.copytree(phantom / "project", tmp_path / "project")
    return Project(tmp_path / "project", cache_dir=ProjectFolder(phantom / "project").cache)
