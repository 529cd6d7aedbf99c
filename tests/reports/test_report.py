"""The report and the audit, as a clinician reads them."""

import re
from datetime import date

import pytest
from playwright.sync_api import expect

from diagnose import Project, UserError
from helpers import Clinic, rows, write_rows

LONG_NAMES = ["Гепатоцеллюлярная карцинома <b>с инвазией</b> воротной вены", "腎臓", "x" * 100]


def text_of(path):
    return " ".join(re.sub(r"<style>.*</style>|<[^>]*>", " ", path.read_text(), flags=re.S).split())


def test_three_test_images_give_no_figure(clinic):
    tests = [{"path": path, "label": label} for path, label in list(clinic.truth.items())[40:43]]
    clinic.init("--test-labels", write_rows(clinic.folder / "test.csv", tests), labeled=30)
    clinic("next")
    text = text_of(Project(clinic.project).report())
    today = date.today()
    assert re.match(
        rf"project project Draw more test patients\. It is too early.* {today.day} {today:%B %Y}, round 1 ", text
    )
    assert not re.search(r"\d%", re.sub(r"9[05]%|probability \d+%", "", text)) and text.count("withheld") > 10
    assert "cannot be told yet" in text and "stop" not in text.lower() and "next --holdout" in text


def test_no_more_usable_images_are_counted_than_the_pool_holds(clinic):
    clinic.init(labeled=30)
    Project(clinic.project).label({list(clinic.truth)[-1]: "ood"})
    clinic("next")
    before, picked = clinic.status(), {row["path"] for row in rows(clinic.table)}
    Project(clinic.project).label({path: label for path, label in clinic.truth.items() if path not in picked})
    assert clinic.status()["id_remaining"] == round(before["id_remaining"] * 6 / before["pool"]) <= 6


def test_scores_by_a_column_and_pages_that_hold_any_name(tmp_path, page):
    clinic = Clinic(tmp_path, LONG_NAMES)
    clinic.add(165)
    paths = [path for path, label in clinic.truth.items() if label != "ood"][:-6]
    table = [
        {"path": path, "label": LONG_NAMES[at // 3 % 3] if at % 2 else clinic.truth[path], "Age": 20 + at % 60}
        | {"Site": "Elsewhere" if at < 4 else ["North", "north ", "<i>South"][at // 3 % 3]}
        for at, path in enumerate(paths)
    ]
    clinic.init("--labels", write_rows(tmp_path / "all.csv", table), labeled=0)
    with pytest.raises(UserError, match=r"no column 'sex'.*--table"):
        clinic("report", "--by", "sex")
    clinic("report", "--by", "site", "--by", "age", "--sensitivity", 0.8, "--target", 0.99)
    clinic("audit")
    wrong = {row["path"] for row in rows(clinic.project / "report/mistakes.csv")}
    south = [row["path"] not in wrong for row in table if "South" in row["Site"]]
    page.set_viewport_size({"width": 768, "height": 1024})
    page.goto((clinic.project / "report/index.html").as_uri())
    expect(page.locator("tr", has_text="<i>South")).to_contain_text(f"{sum(south) / len(south):.0%} (")
    expect(page.locator("tr", has_text="Elsewhere")).to_contain_text("withheld")
    expect(page.locator("tr", has_text=re.compile(r"^\d\d to \d\d"))).to_have_count(4)
    expect(page.locator(".confusion td:first-child")).to_contain_text(LONG_NAMES)
    assert (page.locator("svg").count(), page.locator(".mistake").count()) == (3 + 1, 12)
    assert page.get_by_alt_text("Heat map").count() + page.get_by_text("No heat map: ").count() == 12
    assert page.get_by_alt_text("A near image").count() == 4 * 12
    assert f"first 12 of {len(wrong)}" in page.inner_text("body") and "Finding 80% of a class" in page.content()
    assert page.evaluate("document.documentElement.scrollWidth") <= 768
    assert page.evaluate("[...document.querySelectorAll('figcaption')].every(it => it.scrollWidth <= it.clientWidth)")
    assert page.evaluate("[...document.querySelectorAll('.scrolls')].every(box => box.scrollWidth <= box.clientWidth)")

    doubted = rows(clinic.project / "audit/doubted.csv")
    page.goto((clinic.project / "audit/index.html").as_uri())
    assert f"first 60 of {len(doubted)}" in page.inner_text("body")
    assert f"Label: {doubted[0]['given']}" in page.inner_text("body")
    assert page.evaluate("document.documentElement.scrollWidth") <= 768
    clinic("report", "--no-images")
    assert not any(path in (clinic.project / "report/index.html").read_text() for path in paths)
