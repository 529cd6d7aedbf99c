"""The tiles of a slide are outlined as pictures are."""

import numpy as np
from outlined import load
from PIL import Image

from diagnose import Project
from diagnose.data.phantom.slides import TILE
from helpers import TINY_ENCODER
from slide_files import drawn_slide, write_ome


def test_tiles_get_masks_drafts_and_predictions_under_their_own_names(tmp_path):
    pixels, kinds, _ = drawn_slide()
    images, masks, tiles = tmp_path / "images", tmp_path / "masks", {}
    for folder in (images, masks):
        folder.mkdir()
    write_ome(images / "a.ome.tif", pixels)
    for top, left in TILE * np.argwhere(kinds != "glass"):
        tiles[f"a.ome.tif#{left},{top}"] = pixels[top : top + TILE, left : left + TILE]
    drawn = {name: np.uint8(tile.mean(2) < np.median(tile.mean(2))) for name, tile in list(tiles.items())[:3]}
    for name, mask in drawn.items():
        Image.fromarray(mask).save(masks / f"{name}.png")
    settings = {"masks.steps": 4, "masks.width": 8, "masks.input_size": 32, "near_duplicates": False}
    small = {"encoder": TINY_ENCODER, "input_size": 32, "settings": settings}
    project = Project.create(tmp_path / "project", images=images, masks=masks, classes="dark", unit="tile", **small)

    table = project.dataset(tmp_path / "set").set_index("path")
    for name, mask in drawn.items():
        assert np.array_equal(load(tmp_path / "set" / table["mask"][name]), mask)
        assert np.array_equal(load(tmp_path / f"set/imagesTr/{table['id'][name]}_0000.png"), tiles[name])

    picked = project.next(2)["path"]
    predicted = project.predict(images, tmp_path / "out", outline_ood=True)
    assert sorted(predicted["mask"]) == sorted(f"{name}.png" for name in tiles)
    for name in picked:
        (draft,) = project.path.glob(f"rounds/*/masks/{name}.png")
        assert load(draft).shape == (TILE, TILE)
        assert np.array_equal(load(draft), load(tmp_path / f"out/{name}.png"))
