"""The page's filter of the pool."""

import pytest
from playwright.sync_api import expect

from helpers import Clinic, press, rows, write_rows
from pages import api_of


def site_of(path):
    return "<b>South" if int(path[1:3]) % 3 == 0 else "North"


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    clinic = Clinic(tmp_path_factory.mktemp("filter"))
    clinic.init()
    table = [
        {"path": path, "site": site_of(path), "age": int(path[1:3]) + 40, "source": label}
        | {"grade": len(label), "report": f"Mr {path[4:7]} has {label}."}
        for path, label in clinic.truth.items()
    ]
    clinic("columns", write_rows(clinic.folder / "known.csv", table))
    return clinic


def test_a_reader_narrows_the_next_batch_the_search_and_the_map(clinic, serve, page):
    clinic("next", "--where", "site=north", "--budget", 2)
    (link,) = serve(clinic, "first")
    page.goto(link)
    press(page)
    page.locator("aside .show-filter").click()
    page.get_by_label("Column", exact=True).select_option("site")
    expect(page.locator("#filter datalist option")).to_have_count(2)
    page.get_by_label("Value").fill("nroth")
    expect(page.locator("#filter-text")).to_contain_text("Did you mean 'North'? Its values are 'North', '<b>South'")
    page.get_by_label("Value").fill("<b>south")
    page.click("#filter-add")
    page.get_by_label("Column", exact=True).last.select_option("age")
    page.get_by_label("Value").last.fill("40..58")
    expect(page.locator("#filter-text")).to_have_text("That leaves 18 of 64 unlabelled images.")
    page.keyboard.press("Enter")
    expect(page.locator("aside .show-filter")).to_have_text("Filter: 2 rules")
    press(page, "s", "s")
    page.click("#next")
    expect(page.locator("#round")).to_have_text("Round 2", timeout=120_000)
    picked = [row["path"] for row in rows(clinic.table)]
    assert len(picked) == 6 and all(site_of(path) == "<b>South" and path < "p19" for path in picked)

    press(page, "f")
    expect(page.locator("#found button")).to_have_count(12)
    assert sum(not point["label"] for point in api_of(link).post("map", json={}).json()["points"]) == 12
    page.locator("#explore .show-filter").click()
    page.get_by_label("Remove this condition").last.click()
    page.click("#filter-apply")
    expect(page.locator("#found button")).to_have_count(18)


def test_blind_readers_get_no_column_that_hints_at_an_answer(clinic, serve):
    by_report = {"conditions": [{"column": "report", "sign": "~", "value": "liver"}]}
    alone = api_of(serve(clinic, "first")[0])
    assert "Mr" not in alone.get("columns").text
    assert alone.post("filter", json=by_report).is_success

    together = api_of(serve(clinic, "first", "second")[1])
    assert together.get("filter").json()["conditions"] == []
    assert [column["name"] for column in together.get("columns").json()["columns"]] == ["site", "age"]
    assert together.post("filter/count", json=by_report).status_code == 409
    assert together.post("filter", json={"spread": "grade"}).status_code == 409
