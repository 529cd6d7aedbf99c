"""The page's controls, with real keys and real taps."""

import shutil

import numpy as np
from playwright.sync_api import expect

from helpers import Clinic, git, press, rows, write_dicom

CORNER = "picture.getContext('2d').getImageData(0, 0, 1, 1).data[0]"


def window(page):
    return page.input_value("#level"), page.input_value("#width"), page.evaluate(CORNER)


def linear(value, centre, width):
    return round(255 * np.clip((value - (centre - 0.5)) / (width - 1) + 0.5, 0, 1))


def answers(clinic):
    return [row["label"] for row in clinic.records() if row["source"] == "page"]


def test_windows_are_dicoms_and_last_to_the_next_image(clinic, serve, page):
    shutil.rmtree(clinic.images)
    clinic.images.mkdir()
    windows = dict(WindowCenter=[40, 700], WindowWidth=[300, 3000], WindowCenterWidthExplanation=["ABDOMEN", "SPINE"])
    for number in range(4):
        write_dicom(clinic.images / f"{number}.dcm", np.full((8, 8 + number), 100, "i2"), **windows)
    clinic.init("--mode", "site", labeled=0)
    clinic("next")
    page.goto(serve(clinic)[0])
    press(page)
    assert window(page) == ("40", "300", linear(100, 40, 300))
    press(page, "v")
    assert window(page) == ("700", "3000", linear(100, 700, 3000))
    page.select_option("#window", label="Lung (-600 / 1500)")
    press(page, "1")
    assert window(page) == ("-600", "1500", linear(100, -600, 1500))
    page.click("#level")
    page.keyboard.type("-12.5")
    press(page, "Enter", "2")
    assert window(page) == ("-12.5", "1500", linear(100, -12.5, 1500))
    press(page, "r", "x", "3")
    assert window(page)[:2] == ("40", "300")
    press(page, "ArrowLeft", "x", "ArrowLeft", "x")
    saved = [(row["label"], row["on_target"]) for row in clinic.records()]
    assert saved == [("liver", True), ("kidney", True), ("spleen", False), ("spleen", True), ("kidney", False)]


def test_no_image_is_labelled_unseen_and_no_step_is_lost(clinic, serve, page):
    clinic.init("--set", "budget=10")
    clinic("next")
    batch = rows(clinic.table)
    page.goto(serve(clinic)[0])
    press(page)
    page.dblclick("#classes button", delay=20)
    press(page, "Space", "Enter")
    assert answers(clinic) == ["liver"]

    saving = []
    page.route("**/api/label", lambda route: saving.append(route), times=1)
    with page.expect_request("**/api/label"):
        page.keyboard.press("2")
    page.keyboard.press("u")
    saving[0].continue_()
    press(page)
    assert answers(clinic) == ["liver", "kidney", ""]

    # Russian has Cyrillic on the letters, and AZERTY has signs on the digits and its letters elsewhere.
    browser = page.context.new_cdp_session(page)
    for key, code in (("щ", "KeyO"), ("é", "Digit2"), ("г", "KeyU"), ('"', "Digit3")):
        browser.send("Input.dispatchKeyEvent", {"type": "keyDown", "key": key, "code": code})
        press(page)
    assert answers(clinic)[3:] == ["ood", "kidney", "", "spleen"]

    file = clinic.images / batch[5]["path"]
    hidden = file.rename(clinic.folder / "hidden.png")
    press(page, "1", "1", "1")
    expect(page.locator("#error")).to_contain_text("not on screen")
    hidden.rename(file)
    expect(page.locator("#picture")).to_be_visible(timeout=15_000)

    press(page, "j")
    tiles = page.locator("#junk-grid button")
    expect(tiles).to_have_count(5)
    for at in (0, 2, 3):
        expect(tiles.nth(at).locator("img")).to_have_js_property("naturalWidth", 224)
        tiles.nth(at).click()
    press(page, "Enter")
    assert [(row["id"], row["label"]) for row in clinic.records()[-3:]] == [
        (batch[at]["id"], "ood") for at in (5, 7, 8)
    ]
    press(page, "u")
    expect(tiles).to_have_count(5)

    press(page, "j")
    count = len(clinic.records())
    page.route("**/api/hold", lambda route: route.abort())  # so that only the answer can learn of the new round
    clinic("next", "--force")
    press(page, "1")
    expect(page.locator("#round")).to_have_text("Round 2")
    assert len(clinic.records()) == count


def test_a_tablet_shows_every_control_and_pinches_and_has_the_guide(tmp_path, serve, page):
    clinic = Clinic(tmp_path, [f"pleural finding {number}" for number in range(14)])
    clinic.init()
    clinic("next")
    guide = "Read **each** <script>x</script>.\n\n## Pleural finding 1\nRound.\n\n![](p10/031.png)\n![](gone.png)"
    guide += "\n## Last\nWords."
    (clinic.project / "guide.md").write_text(guide)
    link = serve(clinic)[0]
    assert "guide.md" in git(clinic.project, "ls-files")
    tablet = page.context.browser.new_page(has_touch=True, is_mobile=True)
    tablet.goto(link)
    press(tablet)
    for width, height in ((1024, 768), (768, 1024)):
        tablet.set_viewport_size({"width": width, "height": height})
        for control in tablet.locator("aside :is(button, input, select):visible").all():
            expect(control).to_be_in_viewport(ratio=1)
    before = tablet.locator("#picture").bounding_box()["width"]
    browser = tablet.context.new_cdp_session(tablet)
    for kind, apart in (("touchStart", 50), ("touchMove", 75), ("touchMove", 100), ("touchEnd", None)):
        fingers = [{"x": 384 + side * apart, "y": 300, "id": side + 1} for side in (-1, 1) if apart]
        browser.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    tablet.wait_for_function(f"() => Math.abs(picture.getBoundingClientRect().width / {before} - 2) < 0.01")
    box = tablet.locator("#classes button").last.bounding_box()
    for _ in range(2):
        tablet.touchscreen.tap(box["x"] + 20, box["y"] + 10)
    press(tablet)
    assert answers(clinic) == ["pleural finding 13"]
    tablet.tap("#show-guide")
    expect(tablet.locator("#guide-text > div")).to_have_text("Read each <script>x</script>. Last Words.")
    sections = tablet.locator("#guide section")
    expect(sections.nth(1)).to_contain_text("gone.png, which is no image")
    assert [sections.nth(at).locator("img").count() for at in (0, 1, 5)] == [3, 1, 0]
    expect(sections.nth(1).locator("img")).to_have_js_property("naturalWidth", 224)

    # Up to six classes have a roomier layout, which must fit too.
    tablet.keyboard.press("Escape")
    tablet.set_viewport_size({"width": 1024, "height": 768})
    tablet.locator("#classes button:nth-child(n + 7)").evaluate_all("all => all.forEach(each => each.remove())")
    tablet.evaluate("document.body.classList.remove('many')")
    expect(tablet.locator("#note")).to_be_in_viewport(ratio=1)
