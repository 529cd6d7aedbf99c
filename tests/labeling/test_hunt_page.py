"""The hunt's control on the page."""

from playwright.sync_api import expect

from diagnose import Project
from helpers import press, rows
from pages import api_of


def test_a_reader_starts_a_hunt_sees_its_hits_and_ends_it(clinic, page, visit):
    clinic.init("--set", "budget=2")
    clinic("next")
    visit(clinic)
    page.click("#show-hunt")
    expect(page.locator("#hunt-text")).to_have_text("No hunt is running.")
    page.select_option("#hunt-class", "spleen")
    page.click("#hunt-start")
    expect(page.locator("#hunt-text")).to_contain_text("The hunt for spleen has had no reads yet.")
    page.keyboard.press("Escape")
    press(page, "1", "1")
    page.click("#next")
    expect(page.locator("#round")).to_have_text("Round 2", timeout=120_000)
    assert clinic.status()["rounds"][-1]["strategy"] == "hunt"
    press(page, "3", "1")
    page.click("#show-hunt")
    expect(page.locator("#hunt-text")).to_contain_text("has found 1 case in 2 reads. The labels have 4 cases in all.")
    page.click("#hunt-end")
    expect(page.locator("#hunt-text")).to_contain_text("The hunt has ended")
    page.keyboard.press("Escape")
    page.click("#next")
    expect(page.locator("#round")).to_have_text("Round 3", timeout=120_000)
    assert clinic.status()["rounds"][-1]["strategy"] == "triage"


def test_the_tally_tells_no_reader_what_another_has_answered(clinic, serve):
    clinic.init("--reads", 2)
    clinic("next", "--find", "spleen")
    Project.open(clinic.project).label({rows(clinic.table)[0]["id"]: "spleen"}, reader="second")
    client = api_of(serve(clinic, "first")[0])
    assert "no reads yet. The labels have 3 cases in all." in client.get("hunt").json()["tally"]
    assert "hunt" not in client.get("batch").text
    assert "not a class" in client.post("hunt", json={"target": "<b>"}).json()["error"]
