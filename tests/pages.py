"""Ways to reach the labelling page."""

import re

import httpx
from playwright.sync_api import expect

from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from helpers import Clinic, cli, press


class PageProject(Clinic):
    """A project on images that the test writes."""

    def __init__(self, folder):
        self.folder, self.images, self.project, self.cli = folder, folder / "images", folder / "project", cli


def api_of(link):
    """A client of the page's routes, signed with the link's token."""
    address, token = link.split("#token=")
    return httpx.Client(base_url=f"{address}api/", headers={"Authorization": f"Bearer {token}"}, timeout=120)


def look_through(page):
    """Stays on each slice that is left to check, so that Enter then saves the volume's mask."""
    press(page)
    confirm = page.locator("#confirm")
    while left := re.search(r"\(\d+ left\)", confirm.text_content()):
        page.keyboard.press(".")
        expect(confirm).not_to_contain_text(left[0])


def key_parts(study):
    """The numbers of the parts that the next training takes as key, by item."""
    state = State(ProjectFolder(study.project))
    cases = {key: state.source(key).case(state.settings.reading) for key in state.key_parts}
    return {key: sorted(case.numbers_of(state.key_parts[key])) for key, case in cases.items()}
