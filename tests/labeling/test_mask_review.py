"""What a reader is shown before a mask is saved: the grid, the way through a volume, and a dispute's masks."""

import io
from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from outlined import CLASSES, GEOMETRIES, Outlined, save
from PIL import Image
from playwright.sync_api import expect

from diagnose.problems.segmentation.store import item_grid, pack_mask
from helpers import press, rows, write_dicom
from pages import api_of, look_through

SHAPE = (24, 20, 16)  # as the page shows it: slices, rows and columns
GREEN, YELLOW, RED, BLUE = (0, 158, 115), (240, 228, 66), (213, 94, 0), (86, 180, 233)
PIXELS = "canvas => [...canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data]"
# Presses each key in a frame of its own, which is faster than any keyboard repeats.
RATTLE = """async (keys) => {
  for (const key of keys) {
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key, code: key, bubbles: true }));
    await new Promise(requestAnimationFrame);
  }
}"""
COMBINE = """async (readers) => {
  const [{ Layer }, combining] = await Promise.all([import("./scripts/layer.js"), import("./scripts/combining.js")]);
  const layers = readers.map((values) => new Layer(values.length, values.map((value) => (1 << 8) | value)));
  const masks = layers.map((classes) => ({ classes, voxels: classes.values }));
  return ["union", "intersection", "agreement"].map((name) => [...combining[name](masks)]);
}"""
LINGER = "async () => { for (let frame = 0; frame < 30; frame += 1) await new Promise(requestAnimationFrame); }"


def as_file(shown):
    """The flipped geometry's axes run to the patient's left, front and feet."""
    return shown[::-1, ::-1].T.copy()


def blocks(*parts):
    mask = np.zeros(SHAPE, np.uint8)
    for where, value in parts:
        mask[where] = value
    return mask


def volumes(folder, count, *options):
    study = Outlined(folder, volumes=True, count=0, junk=0)
    for number in range(count):
        voxels = np.random.default_rng(number).integers(0, 200, SHAPE, np.int16)
        save(study.images / f"{number}.nii.gz", as_file(voxels), GEOMETRIES["flipped"])
    study.init(*options, labeled=0)
    return study


def give_draft(study, row, mask, doubts=()):
    """Both are in the order of the stack."""
    state = study.state
    state.add_drafts({row["id"]: replace(pack_mask(mask, item_grid(state, row["id"]), CLASSES), doubts=tuple(doubts))})


def overlay(page, shape=SHAPE[1:]):
    return np.reshape(page.locator("#overlay").evaluate(PIXELS), (*shape, 4))[..., :3]


def coloured(*parts):
    return sum(where[..., None] * np.array(colour) for where, colour in parts)


def test_a_volumes_draft_is_accepted_only_once_it_has_been_seen(tmp_path, page, visit):
    study = volumes(tmp_path, 3)
    study("next")
    first, second, third = rows(study.table)
    draft, doubts = blocks((np.s_[2:5, 3:9, 4:12], 1)), np.zeros(24)
    doubts[19] = 5
    give_draft(study, first, as_file(draft).T, doubts[::-1].tolist())
    give_draft(study, second, as_file(blocks()).T)
    give_draft(study, third, as_file(draft).T)
    visit(study)
    confirm, count, position = page.locator("#confirm"), page.locator("#stops-left"), page.locator("#slice")
    expect(confirm).to_contain_text("Next slice to check (4 left)")
    assert page.locator("#stops .left").count() == 4 and page.locator("#stops .nearly").count() == 1

    page.evaluate(RATTLE, ["Home", *["ArrowDown"] * 23, "Enter", "Enter", "End"])
    press(page, "t", "Home", "ArrowDown", "ArrowDown")  # on the draft's first slice, with the mask hidden
    page.evaluate(LINGER)
    press(page, "z", "t")  # and shown, but in another plane
    page.evaluate(LINGER)
    expect(count).to_contain_text("4 of 4 to check")

    for number, left in ((3, 3), (4, 2)):
        press(page, "Enter")
        expect(count).to_contain_text(f"{left} of 4")
        expect(position).to_have_text(f"Slice {number} of 24")
        assert np.array_equal(overlay(page).any(2), draft[number - 1] > 0)
    page.reload()
    expect(count).to_contain_text("2 of 4")
    press(page, *"+" * 12, "Enter")  # so far in that the draft is out of sight, until Enter zooms out
    expect(count).to_contain_text("1 of 4")
    confirm.click()
    expect(page.locator("#stop-reason")).to_have_text("The model nearly drew here")
    expect(position).to_have_text("Slice 20 of 24")
    expect(confirm).to_contain_text("Accept: the model's draft")
    assert not study.state.labels
    press(page, "Enter")
    assert np.array_equal(study.stored(first["path"]), as_file(draft))

    expect(confirm).to_contain_text("(8 left)")  # an empty draft
    press(page, "ArrowLeft")
    expect(confirm).to_contain_text("Accept: the saved mask")
    expect(count).to_be_hidden()

    press(page, "g")
    expect(page.locator("#grid .badge")).to_have_text(["✓ Saved", "Draft", "Draft"])
    image = page.locator("#grid img").first
    expect(image).not_to_have_js_property("naturalWidth", 0)
    preview = np.asarray(Image.open(io.BytesIO(image.screenshot())).convert("RGB")).astype(int)
    assert (preview[..., 0] - preview[..., 2] > 60).mean() > 0.05  # though the middle slice is empty


def test_slices_that_a_machine_drew_have_to_be_seen_until_that_is_undone(tmp_path, page, visit):
    study = volumes(tmp_path, 1)
    study("next")
    visit(study)
    page.evaluate("""async () => {
      const { editor } = (await import("./state.js")).state.panel;
      const edit = editor.edit("the carrying", { byMachine: true });
      for (const slice of [12, 13, 14]) edit.paint({ plane: "axial", slice }, [[2, 3, 9]], 1);
      edit.finish();
    }""")
    confirm = page.locator("#confirm")
    expect(confirm).to_contain_text("(2 left)")  # the reader is on the first of them
    press(page, "u")
    expect(confirm).to_contain_text("Draw a mask to save")
    page.click("#redo")
    expect(confirm).to_contain_text("(2 left)")
    page.reload()
    expect(confirm).to_contain_text("(2 left)")
    page.evaluate("() => localStorage.removeItem('tours')")  # as in another browser
    page.reload()
    expect(page.locator("#stops i")).to_have_count(3)
    press(page, "g")
    expect(page.locator("#grid button")).to_contain_text("strokes not saved")
    page.click("#grid button")
    look_through(page)
    press(page, "Enter")
    assert np.array_equal(study.stored("0.nii.gz"), as_file(blocks((np.s_[12:15, 2, 3:10], 1))))


def test_the_next_items_mask_comes_ahead_and_no_slice_waits_for_one(tmp_path, page, visit):
    study = volumes(tmp_path, 2)
    study("next")
    first, second = rows(study.table)
    draft = (np.random.default_rng(0).random(SHAPE) < 0.3).astype(np.uint8)
    for row in (first, second):
        give_draft(study, row, as_file(draft).T)
    with page.expect_response(lambda response: f"/mask/{second['id']}" in response.url):
        visit(study)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    press(page, "ArrowRight", "ArrowDown")
    expect(page.locator("#slice")).to_have_text("Slice 14 of 24")
    assert np.array_equal(overlay(page).any(2), draft[13] > 0)
    press(page, "z")
    expect(page.locator("#slice")).to_have_text("Slice 11 of 20")
    assert np.array_equal(overlay(page, (24, 16)).any(2), draft[::-1, 10] > 0)
    assert not [url for url in asked if "/mask/" in url]


def test_a_clips_draft_is_seen_by_playing_it(tmp_path, page, visit):
    study = Outlined(tmp_path, volumes=True, count=0, junk=0)
    study.images.mkdir(exist_ok=True)
    frames = np.random.default_rng(0).integers(0, 255, (9, 16, 16), np.uint8)
    write_dicom(study.images / "clip", frames, Modality="US", FrameTime=50)
    study.init(labeled=0)
    study("next")
    give_draft(study, rows(study.table)[0], (frames > 128).astype(np.uint8))
    visit(study)
    expect(page.locator("#confirm")).to_contain_text("Next frame to check")
    press(page, "Space")
    expect(page.locator("#stops-left")).to_contain_text("All 9 checked")


def combined(said):
    """A voxel's union, its intersection, and who drew it: 1 for all, 2 for some, and 3 on for one reader."""
    judged, drawers = set(said) - {255}, [reader for reader, value in enumerate(said) if value in (1, 2)]
    if not drawers:
        return min(said), min(said), 0
    commonest = Counter(said[reader] for reader in drawers).most_common(1)[0][0]
    who = 3 + drawers[0] if len(drawers) == 1 else 1 if len(judged) == 1 else 2
    return commonest, commonest if len(judged) == 1 else 0, who


@pytest.fixture
def dispute(tmp_path):
    study = volumes(tmp_path, 2, "--reads", 2)
    ada = blocks((np.s_[4:7, 2:10, 2:10], 1), (np.s_[5, 14:18, 2:6], 2), (np.s_[20, 0:4, 0:4], 2))
    bob = blocks((np.s_[4:7, 6:16, 2:10], 1), (np.s_[20, 0:4, 0:4], 2))
    for reader, mask in (("ada", ada), ("bob", bob)):
        study("import", save(tmp_path / reader / "0.nii.gz", as_file(mask), GEOMETRIES["flipped"]), "--reader", reader)
    return study, ada, bob


def test_a_settler_compares_two_masks_and_corrects_their_union(dispute, page, visit, serve):
    study, ada, bob = dispute
    study("next")
    visit(study, "cy", settlers=["cy"])
    page.get_by_role("button", name="Disputes").click()
    pairs = [(ada == value, bob == value) for value in (1, 2)]
    dice = [2 * (one & other).sum() / (one.sum() + other.sum()) for one, other in pairs]
    expect(page.locator("#dice button")).to_have_text([f"organ: Dice {dice[0]:.2f}", f"bone: Dice {dice[1]:.2f}"])
    expect(page.locator("#confirm")).to_contain_text("(3 left)")  # not the slice on which they agree
    look_through(page)
    press(page, "Enter", "ArrowUp")
    expect(page.locator("#notice")).to_contain_text("Take a reader's mask")
    expect(page.locator("#slice")).to_have_text("Slice 6 of 24")
    one, other = ada[5], bob[5]
    both = (one > 0) & (other > 0)
    alone = ((one > 0) & ~both, RED), ((other > 0) & ~both, BLUE)
    assert np.array_equal(
        overlay(page), coloured((both & (one == other), GREEN), (both & (one != other), YELLOW), *alone)
    )
    page.locator("#dice button").nth(1).click()
    press(page)
    assert np.array_equal(overlay(page), coloured((one == 2, RED)))

    page.click("#take-intersection")
    press(page)
    assert np.array_equal(overlay(page).any(2), both & (one == other))
    page.click("#take-union")
    press(page, ",", "a", "2")
    expect(page.locator("#compare")).to_have_attribute("aria-pressed", "true")
    box = page.locator("#overlay").bounding_box()
    page.mouse.click(box["x"] + box["width"] * 14.5 / 16, box["y"] + box["height"] * 1.5 / 20)
    expect(page.locator("#compare")).to_have_attribute("aria-pressed", "false")
    on_screen = overlay(page)
    press(page, "Enter")
    expected = np.where(ada > 0, ada, bob)
    expected[5][(on_screen == BLUE).all(2)] = 2
    assert expected[5, 1, 14] == 2 and np.array_equal(study.stored("0.nii.gz"), as_file(expected))
    assert study.status()["disputed"] == 0

    voxels = list(product((0, 1, 2, 255), repeat=3))  # all that three readers can say of one
    assert page.evaluate(COMBINE, np.transpose(voxels).tolist()) == np.transpose([*map(combined, voxels)]).tolist()

    (key,) = study.state.labels
    theirs = next(each.mask for each in study.state.annotations if each.reader == "ada")
    api = api_of(serve(study, "dan")[0])
    for route, query in (("preview", {"file": theirs}), ("review", {"mask": theirs})):
        for queue in ("batch", "disputes"):
            assert api.get(f"{route}/{key}", params={"queue": queue, **query}).status_code == 409
