"""The manual is the promise to users, so its commands and examples are run."""

import contextlib
import json
import re
import shutil

import pytest

from diagnose.problems.registry import PROBLEMS
from helpers import ROOT, cli, rows
from manual import follow, save_random_weights

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "benchmarks/README.md", *sorted(DOCS.glob("*.md"))]
WITH_EXAMPLES = [
    page for page in sorted(DOCS.glob("*.md")) if re.search(r"^diagnose |^```python", page.read_text(), re.M)
]

pytestmark = pytest.mark.usefixtures("weights")


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DIAGNOSE_WEIGHTS_DIR", str(save_random_weights(tmp_path_factory.mktemp("weights"))))
        yield


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory, weights):
    """The folder as the tutorial leaves it. The other pages go on from there."""
    folder = tmp_path_factory.mktemp("tutorial")
    with contextlib.chdir(folder):
        follow(DOCS / "tutorial.md")
    return folder


def test_the_tutorial_ends_with_a_tested_model(tutorial):
    status = json.loads(cli("status", tutorial / "organs", "--json"))
    assert status["round"] == 4 and status["evaluation"]["source"] == "test"
    assert len(rows(tutorial / "predictions.csv")) == 30
    assert (tutorial / "model/model.onnx").is_file()


@pytest.mark.usefixtures("prefect_server")
@pytest.mark.parametrize(
    "page", [page for page in WITH_EXAMPLES if page.stem != "tutorial"], ids=lambda page: page.stem
)
def test_a_page_can_be_followed(page, tutorial, tmp_path, monkeypatch):
    for name in ("organs", "new", "sample"):
        shutil.copytree(tutorial / name, tmp_path / name)
    for name in ("cert.pem", "key.pem"):
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path)
    assert follow(page) or page.stem == "service"  # all of whose commands need other machines


def test_the_table_of_tasks_is_the_registrys():
    table = re.findall(r"^\| `(\w+)` \| (.+?) \|", (DOCS / "problems.md").read_text().split("\n## ")[0], re.M)
    assert table == [(name, problem.answer.capitalize()) for name, problem in PROBLEMS.items()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings], file
