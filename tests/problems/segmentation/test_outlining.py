"""The model for clicks, what it is shown, and what its outlines do to a slice."""

import os

import numpy as np
import pytest
import torch
from PIL import Image
from tiny_sam import SIDE, save_sam_1, save_sam_2

from diagnose.base.errors import UserError
from diagnose.imaging.files import Files
from diagnose.imaging.series import Series
from diagnose.learning.encoders.hugging_face import quiet_transformers
from diagnose.problems.segmentation.prompts.cache import EncodingCache
from diagnose.problems.segmentation.prompts.carrying import ENDS, MEETS, Origin, carried
from diagnose.problems.segmentation.prompts.network import EncodedPicture, PromptNetwork, Proposal, resized
from diagnose.problems.segmentation.prompts.outliner import Click, Outliner
from diagnose.problems.segmentation.prompts.outlining import prompted
from diagnose.problems.segmentation.prompts.sights import Area, Sight, picture_of, region_for

CPU = torch.device("cpu")


@pytest.mark.parametrize(("save", "kind"), [(save_sam_1, "Sam"), (save_sam_2, "Sam2")])
def test_the_logits_are_those_of_the_librarys_own_processor_and_forward_pass(tmp_path, save, kind):
    transformers, folder = quiet_transformers(), save(tmp_path)
    picture = np.random.default_rng(0).integers(0, 255, (SIDE // 2, SIDE, 3), np.uint8)
    height, width = picture.shape[:2]
    images = getattr(transformers, f"{kind}ImageProcessor").from_pretrained(folder)
    prompts = {"input_points": [[[[10, 20], [50, 4]]]], "input_labels": [[[1, 0]]], "input_boxes": [[[4, 2, 40, 30]]]}
    inputs = getattr(transformers, f"{kind}Processor")(images)(images=picture, return_tensors="pt", **prompts)
    expected = getattr(transformers, f"{kind}Model").from_pretrained(folder)(**inputs.to(torch.float32))

    network = PromptNetwork(folder, CPU)
    encoded = network.encode(picture)
    rows = SIDE if kind == "Sam2" else height  # SAM 2 stretches a picture, and SAM 1 pads it

    def shares(x, y):  # the library adds half a pixel of the model's input
        return (x + 0.5) / width, y / height + 0.5 / rows

    points, box = [(*shares(10, 20), True), (*shares(50, 4), False)], [*shares(4, 2), *shares(40, 30)]
    found = np.stack([each.logits for each in network.decode(encoded, points=points, box=box, several=True)])
    logits = expected.pred_masks[0, 0, :, : rows // 4].detach().numpy()
    np.testing.assert_allclose(found, logits, atol=0.005 * np.abs(logits).max())
    elsewhere = network.decode(encoded, points=points[:1], hint=np.ones((5, 9)), several=True)[0].logits
    assert np.abs(elsewhere - logits[0]).max() > 0.05 * np.abs(logits).max()


def test_other_models_and_damaged_weights_are_refused(tmp_path):
    folder = save_sam_2(tmp_path)
    (folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(UserError, match="do not load"):
        PromptNetwork(folder, CPU)
    (folder / "config.json").write_text('{"model_type": "dinov2"}')
    with pytest.raises(UserError, match="no SAM"):
        PromptNetwork(folder, CPU)


def test_the_cache_drops_what_was_used_longest_ago_and_a_damaged_file(tmp_path):
    encoded = EncodedPicture([torch.rand(1, 4, 8, 8).half()], (8, 6), np.ones((4, 4, 3), np.uint8))
    EncodingCache(tmp_path).write("a", encoded)
    cache = EncodingCache(tmp_path, 2 * EncodingCache(tmp_path).touch("a"))
    cache.write("b", encoded)
    for file in tmp_path.iterdir():
        os.utime(file, (0, 0))
    again = cache.read("a")
    cache.write("c", encoded)
    assert torch.equal(again.maps[0], encoded.maps[0]) and again.extent == (8, 6)
    assert [bool(cache.touch(name)) for name in "abc"] == [True, False, True]
    next(tmp_path.glob("a*")).write_bytes(b"cut short")
    assert cache.read("a") is None and not cache.touch("a")


def test_the_model_sees_the_readers_window_and_comes_closer_with_the_zoom_or_a_tiny_box(tmp_path):
    values = np.tile(np.arange(2000, dtype=np.uint16), (1000, 1))
    Image.fromarray(values).save(tmp_path / "a.png")
    shape, whole = values.shape, Area(0, 0, 2000, 1000)
    assert region_for(whole, Area(100, 100, 600, 500), None, shape, 1) == whole
    for view, box in [(Area(1500, 700, 1800, 900), None), (whole, Area(1980, 500, 2000, 520))]:
        region = region_for(view, box, None, shape, 1)
        assert region.holds(box or view) and whole.holds(region) and region.width == region.height <= 500
    assert region_for(Area(0, 0, 300, 100), None, None, shape, 2) == (0, 0, 500, 250)  # a square in the patient
    sight = Sight("", 0, "frames", 0, (1100, 1355), Area(1000, 0, 1500, 200))
    picture = picture_of(Series.of_picture(Files(tmp_path), "a.png", None), sight)
    assert picture.shape == (200, 500, 3)
    assert np.array_equal(picture[7, :, 1], np.clip(np.arange(500) - 100, 0, 255))


class BrightThings:
    """A model whose right answer is known: whatever is bright, or in a box without any the box itself."""

    def decode(self, encoded, *, points=(), box=None, hint=None, several=False):
        is_bright = encoded.thumbnail[..., 0] > 100
        if box and not is_bright.any():
            is_bright[Area(*np.multiply(box, 128)).window] = True
        return [Proposal(np.where(is_bright, 5.0, -5.0), 1)]


def outliner_of(bright):
    thumbnail = np.repeat(200 * resized(bright, (128, 128))[..., None], 3, 2).astype(np.uint8)
    return Outliner(BrightThings(), EncodedPicture([], (0, 0), thumbnail), Area(0, 0, *bright.shape[::-1]))


def blocks(*boxes, scale=1):
    """A slice with boxes of left, top, right, bottom and class."""
    classes = np.zeros((128 * scale, 128 * scale), np.uint8)
    for *corners, value in boxes:
        classes[Area(*np.multiply(corners, scale)).window] = value
    return classes


LEFT, RIGHT = (10, 20, 50, 100), (70, 20, 110, 100)


@pytest.mark.parametrize("scale", [1, 8])
def test_a_box_or_a_click_adds_one_structure_and_leaves_the_others(scale):
    outliner = outliner_of(blocks((*LEFT, 1), (*RIGHT, 1), scale=scale))
    before = blocks((12, 22, 40, 90, 1), (100, 30, 120, 40, 2), scale=scale)
    expected = blocks((12, 22, 40, 90, 1), (*RIGHT, 1), (100, 30, 120, 40, 2), scale=scale)
    box, click = Area(*np.multiply((66, 15, 115, 105), scale)), Click(90.5 * scale, 60.5 * scale, True)
    for prompt in (([box], []), ([], [click])):
        wrong = prompted(outliner, before, 1, *prompt) != expected
        assert wrong.sum() <= (scale - 1) * 4 * 4  # an enlarged outline has round corners


def test_a_box_draws_its_structure_anew_and_one_inside_another_class_is_cut_out_of_it():
    outliner, box = outliner_of(blocks((*LEFT, 1))), Area(5, 15, 58, 105)
    assert np.array_equal(prompted(outliner, blocks((20, 30, 57, 90, 1)), 1, [box], []), blocks((*LEFT, 1)))
    liver = (2, 2, 126, 126, 2)
    tumour = prompted(outliner, blocks(liver), 1, [box], [])
    assert np.array_equal(tumour, blocks(liver, (*LEFT, 1)))
    assert np.array_equal(prompted(outliner, tumour, 1, [], [Click(30, 60, False)]), blocks(liver))
    assert np.array_equal(prompted(outliner, blocks((*LEFT, 2)), 1, [box], []), blocks((*LEFT, 2)))


def test_a_click_on_a_draft_changes_only_the_fault_that_it_is_in():
    outliner = outliner_of(blocks((*LEFT, 1), (*RIGHT, 1)))
    bulge, gap, other_gap, island = (
        (50, 40, 60, 50, 1),
        (10, 20, 25, 35, 0),
        (35, 85, 50, 100, 0),
        (80, 110, 90, 120, 1),
    )
    faults = {bulge: Click(55, 45, False), gap: Click(17, 27, True), island: Click(85, 115, False)}
    for fault, click in faults.items():
        others = [each for each in (*faults, other_gap) if each != fault]
        corrected = prompted(outliner, blocks((*LEFT, 1), *others, fault), 1, [], [click])
        assert np.array_equal(corrected, blocks((*LEFT, 1), *others))


def test_a_click_leaves_the_far_edge_of_a_draft_though_the_model_would_move_it():
    draft = blocks((6, 16, 54, 104, 1))
    corrected = prompted(outliner_of(blocks((*LEFT, 1))), draft, 1, [], [Click(30, 18, False)])
    assert not corrected[16:19, 24:37].any() and np.array_equal(corrected[40:], draft[40:])


def test_a_click_holds_though_the_model_disagrees(tmp_path):
    network, random = PromptNetwork(save_sam_2(tmp_path), CPU), np.random.default_rng(0)
    outliner = Outliner(network, network.encode(random.integers(0, 255, (64, 64, 3), np.uint8)), Area(32, 0, 128, 96))
    classes, clicks = blocks((*RIGHT, 1), (0, 0, 60, 10, 2)), []
    for x, y in random.integers((32, 10), (128, 96), (12, 2)).tolist():
        clicks.append(Click(x, y, bool(classes[y, x] != 1)))
        before, classes = classes, prompted(outliner, classes, 1, [], clicks)
        assert classes[y, x] == clicks[-1].adds and set(classes[classes != before]) == {clicks[-1].adds}
        assert (classes[:10, :60] == 2).all() and np.array_equal(classes[96:], before[96:])


def test_an_outline_is_carried_until_the_structure_ends_or_is_outlined_already():
    first, shifted = blocks((*LEFT, 1), (*RIGHT, 1)), (11, 22, 51, 102, 1)
    origin, empty = Origin(first, outliner_of(first).encoded), blocks()
    following = outliner_of(blocks(shifted, (80, 50, 84, 54, 1)))
    assert np.array_equal(carried(following, empty, 1, first, origin), blocks(shifted))
    assert carried(outliner_of(empty), empty, 1, first, origin) == ENDS  # though the model outlines the box
    assert carried(following, blocks((20, 40, 30, 50, 1)), 1, blocks((*LEFT, 1)), origin) == MEETS
