"""Search, the map and the model's reasons, in a real browser."""

import numpy as np
from playwright.sync_api import expect
from scipy.spatial import ConvexHull

from diagnose import Project
from helpers import Clinic, press, rows
from pages import api_of


def on_screen(page, points):
    box = page.locator("#map canvas").bounding_box()
    places = np.array([[point["x"], point["y"]] for point in points])
    return places * [box["width"] - 28, box["height"] - 28] + [box["x"] + 14, box["y"] + 14]


def circle(page, places):
    around = (places[:, None] + 3 * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])).reshape(-1, 2)
    first, *rest = around[ConvexHull(around).vertices].tolist()
    page.mouse.move(*first)
    page.mouse.down()
    for corner in rest:
        page.mouse.move(*corner)
    page.mouse.up()


def ids_of(clinic):
    from diagnose.project.folder import ProjectFolder

    return {key: item.path for key, item in ProjectFolder(clinic.project).items().items()}


def test_a_reader_circles_junk_looks_through_it_and_marks_it(clinic, serve, page):
    clinic.init(labeled=15)
    clinic("next")
    link, paths, batch = (
        serve(clinic, "first")[0],
        ids_of(clinic),
        {row["id"] for row in rows(clinic.table)},
    )
    page.goto(link)
    press(page)
    with page.expect_response("**/api/map", timeout=120_000) as reply:
        page.keyboard.press("l")
    points = reply.value.json()["points"]
    assert {point["id"] for point in points} == paths.keys() - batch
    expect(page.locator("#explore")).to_have_attribute("aria-busy", "false")
    junk = [point for point in points if clinic.truth[paths[point["id"]]] == "ood"]
    page.mouse.move(*on_screen(page, junk)[0])
    expect(page.locator(".tip img")).to_have_js_property("naturalWidth", 224)
    circle(page, on_screen(page, junk))
    tiles = page.locator("#found button")
    circled = tiles.evaluate_all("tiles => tiles.map(tile => tile.value)")
    assert {point["id"] for point in junk} <= set(circled) and len(circled) < len(junk) + 6
    tiles.first.click()
    page.keyboard.press("1")  # which must not label the image behind the map
    page.click("#found-junk")
    expect(page.locator("#found-text")).to_contain_text(f"Marked {len(circled) - 1} ")
    marks = [(row["id"], row["label"], row["reader"]) for row in clinic.records()[15:]]
    assert marks == [(key, "ood", "first") for key in circled[1:]]
    page.reload()
    press(page, "l")
    page.click("#found-undo")
    expect(page.locator("#found-text")).to_contain_text("Took back")
    assert (clinic.status()["ood"], clinic.status()["pool"]) == (0, 60)


def test_a_search_from_the_page_becomes_the_batch(clinic, serve, page):
    clinic.init(labeled=15)
    clinic("next")
    before = rows(clinic.table)
    page.goto(serve(clinic)[0])
    press(page, "m")
    expect(page.locator("#reasons img")).to_have_count(5, timeout=120_000)
    press(page, "f")
    tiles = page.locator("#found button")
    expect(tiles).to_have_count(48, timeout=120_000)
    ranked = Project.open(clinic.project).similar(before[0]["path"], unlabelled=True)["id"]
    expected = [key for key in ranked if key not in {row["id"] for row in before}][:48]
    assert tiles.evaluate_all("tiles => tiles.map(tile => tile.value)") == expected
    for at in (0, 2):
        tiles.nth(at).click()
    page.click("#found-batch")  # the question is dismissed
    expect(page.locator("#found-batch")).to_be_enabled()
    assert clinic.status()["round"] == 1
    page.once("dialog", lambda question: question.accept())
    page.click("#found-batch")
    expect(page.locator("#round")).to_have_text("Round 2", timeout=120_000)
    assert [row["id"] for row in rows(clinic.table)] == [expected[0], expected[2], *(row["id"] for row in before)]
    expect(page.locator("#reasons")).to_be_hidden()


def test_nothing_tells_of_a_blind_read_and_a_mark_overrules_no_answer(clinic, serve):
    clinic.init("--reads", 2, labeled=3)
    clinic("next")
    batch, project = rows(clinic.table), Project.open(clinic.project)
    project.label({row["id"]: "ood" for row in batch[:3]}, reader="second")
    client = api_of(serve(clinic, "first")[0])
    assert [each["label"] for each in client.get(f"explanation/{batch[3]['id']}").json()["nearest"]].count("ood") == 0
    points = client.post("map", json={}).json()["points"]
    assert sorted(point["label"] for point in points if point["label"]) == sorted(clinic.classes)
    free = next(point["id"] for point in points if not point["label"])
    taken = [batch[0]["id"], batch[4]["id"], *(point["id"] for point in points if point["label"])]
    for undo in (False, True):
        assert client.post("junk", json={"ids": [free, *taken, *["x"] * 2000], "undo": undo}).json() == {"ids": [free]}
    assert len(project.reads()) == 6


def test_the_audits_map_works_from_a_file_and_keeps_text_as_text(tmp_path, page):
    clinic = Clinic(tmp_path, ["</script><img src=x onerror=alert(1)>", "kidney", "spleen"])
    clinic.init(labeled=15)
    clinic("audit")
    faults, requests = [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address := (clinic.project / "audit/index.html").as_uri())
    points = page.evaluate("JSON.parse(document.getElementById('points').textContent).points")
    assert sorted(point["path"] for point in points) == sorted(clinic.truth)
    pictures = set()
    for mode in ("p_id", "guess", "label"):
        page.select_option("#map select", mode)
        pictures.add(page.locator("#map canvas").screenshot())
    assert len(pictures) == 3
    expect(page.locator(".legend")).to_contain_text("</script><img")
    page.mouse.move(*on_screen(page, points)[7])
    expect(page.locator(".tip")).to_contain_text(points[7]["path"])
    expect(page.locator(".tip img")).to_have_js_property("naturalWidth", 24)
    circle(page, on_screen(page, points))
    expect(page.locator("#circled figure")).to_have_count(75)
    assert not faults and {url for url in requests if not url.startswith("data:")} == {address}
