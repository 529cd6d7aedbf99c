"""What a box or a click does to a slice's mask.

A click changes only the connected piece of the difference in which it lies, as in FocalClick (Chen et al. 2022). So it
cannot spoil the rest of a draft, nor undo an earlier click.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from diagnose.problems.segmentation.prompts.outliner import Click, Outliner, main_pieces, piece_at
from diagnose.problems.segmentation.prompts.painting import painted
from diagnose.problems.segmentation.prompts.sights import Area

# These were chosen on the validation patients of benchmarks/clicks.py.
_BOX_SLACK = 0.05  # of a box's size, by which its outline may pass it
_SPECK, _MOST_PIECES = 0.1, 8  # a piece below this share of the largest is noise
_BOXED = 0.8  # of an earlier piece lies in a box that is meant to draw it anew
_NEAR = 0.7  # of a piece's radius, within which a click adds to that piece
_LARGE = 0.2  # of the region. A first click seldom means more, such as the whole head
_SHARED = 0.1  # the most that a new structure overlaps with what is there
_MIDDLE = 0.4  # of its depth is a click from a piece's centre, if it is to take all of that away
_SURE = 0.4  # of the way from a click to the outline, within which the reader means a change whatever the model says
_REACH = 3  # times that way, up to which a click adds
_DEEPER, _ALONG = 1.5, 5  # times that way, up to which a click takes away: inwards, and along the edge


def prompted(
    outliner: Outliner, classes: np.ndarray, value: int, boxes: Sequence[Area], clicks: Sequence[Click]
) -> np.ndarray:
    """Returns the slice's classes after the last click, or with no clicks after the last box."""
    if not clicks:
        return _boxed(outliner, classes, value, boxes[-1])
    click = clicks[-1]
    under = int(classes[int(click.y), int(click.x)])
    if (under == value) == click.adds:
        return classes
    own = outliner.cells_of(classes) == value
    own[outliner.cell_at(click)] = not click.adds  # a cell may be coarser than what was clicked on
    earlier = [each for each in clicks[:-1] if outliner.region.holds(each.pixel)]
    change = _change(outliner, own, box_of(boxes, clicks), earlier, click)
    if click.adds:
        return painted(outliner, classes, value, added=change, over=under)
    return painted(outliner, classes, value, removed=change)


def box_of(boxes: Sequence[Area], clicks: Sequence[Click]) -> Area | None:
    """Returns the box that is new, or else the latest one in which the new click lies."""
    holding = (box for box in reversed(boxes) if not clicks or box.holds(clicks[-1].pixel))
    return next(holding, None)


def outline_in(outliner: Outliner, box: Area, like: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Returns the cells of the structure in a box, and their logits."""
    (proposal,) = outliner.propose(box=box, like=like)
    found = (proposal.logits > 0) & outliner.cells_in(box.grown(_BOX_SLACK))
    return np.any([np.zeros_like(found), *main_pieces(found, _SPECK, _MOST_PIECES)], axis=0), proposal.logits


def _boxed(outliner: Outliner, classes: np.ndarray, value: int, box: Area) -> np.ndarray:
    outline, logits = outline_in(outliner, box)
    numbers, count = ndimage.label(outliner.cells_of(classes) == value)
    sizes, inside, shared = (
        np.bincount(numbers[cells].ravel(), minlength=count + 1)
        for cells in (..., outliner.cells_in(box.grown(_BOX_SLACK)), outline)
    )
    is_redrawn = (inside >= _BOXED * sizes) & (shared > 0)
    redrawn = is_redrawn[numbers] & (numbers > 0)
    added = outliner.pixels_of(outline, logits)
    removed = outliner.pixels_of(redrawn) & ~added if redrawn.any() else None
    return painted(outliner, classes, value, added=added, removed=removed)


def _change(outliner: Outliner, own: np.ndarray, box: Area | None, earlier: list[Click], click: Click) -> np.ndarray:
    """Returns the region's pixels that the click adds or takes away."""
    cell = outliner.cell_at(click)
    piece, distance = _nearest_piece(own, cell)
    is_apart = not piece.any() or (box is None and distance > _NEAR * np.sqrt(piece.sum() / np.pi) + 1.5)
    if is_apart and (structure := _new_structure(outliner, own, click)) is not None:
        return structure
    if not piece.any():  # the model sees nothing there
        return outliner.pixels_of(_distances(own.shape, cell) < 1)

    is_prompted = box is not None or any(each.adds and piece[outliner.cell_at(each)] for each in earlier)
    clicks = [each for each in earlier if piece[outliner.cell_at(each)] == each.adds]
    depths = ndimage.distance_transform_edt(np.pad(piece, 1))[1:-1, 1:-1]
    if not is_prompted:
        if not click.adds and np.hypot(*np.subtract(ndimage.center_of_mass(piece), cell)) <= _MIDDLE * depths[cell]:
            return outliner.pixels_of(piece)
        clicks.insert(0, outliner.click_at(np.unravel_index(depths.argmax(), depths.shape), adds=True))
    (proposal,) = outliner.propose(clicks=[*clicks, click], box=box, like=piece)

    logits = proposal.logits if click.adds else -proposal.logits
    to_edge, to_click = distance if click.adds else depths[cell], _distances(own.shape, cell)
    sure = _SURE * to_edge - to_click
    disagreement = max(0, 1e-3 - np.median(logits[sure > 0]))  # where the model still differs, the reader is right
    logits = np.maximum(logits + disagreement, sure)
    if box is None:  # nothing else keeps the model from redrawing the whole edge
        reach = _REACH if click.adds or disagreement else _ALONG
        logits = np.minimum(logits, reach * to_edge - to_click)
        logits = logits if click.adds else np.minimum(logits, _DEEPER * to_edge - depths)
    return outliner.pixels_of(piece_at((own != click.adds) & (logits > 0), cell), logits)


def _new_structure(outliner: Outliner, own: np.ndarray, click: Click) -> np.ndarray | None:
    """One click may mean a part or the whole. Returns the likeliest that is apart from what is there, if any is."""
    found = []
    for proposal in outliner.propose(clicks=[click], several=True):
        piece = piece_at(proposal.logits > 0, outliner.cell_at(click))
        if piece.any() and (piece & own).sum() <= _SHARED * min(piece.sum(), own.sum()):
            found.append(((piece.mean() < _LARGE, proposal.quality), piece, proposal.logits))
    if not found:
        return None
    _, piece, logits = max(found, key=lambda each: each[0])
    return outliner.pixels_of(piece, logits)


def _nearest_piece(cells: np.ndarray, cell: tuple[int, int]) -> tuple[np.ndarray, float]:
    distances = np.where(cells, _distances(cells.shape, cell), np.inf)
    row, column = np.unravel_index(distances.argmin(), cells.shape)
    return piece_at(cells, (int(row), int(column))), float(distances.min())


def _distances(shape: tuple[int, ...], cell: tuple[int, int]) -> np.ndarray:
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    return np.hypot(rows - cell[0], columns - cell[1], dtype=np.float32)
