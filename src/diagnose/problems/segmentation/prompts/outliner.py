"""The decoder on one encoded region, spoken to in pixels."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import ndimage

from diagnose.problems.segmentation.prompts.proposals import EncodedPicture, Proposal, resized
from diagnose.problems.segmentation.prompts.sights import Area

if TYPE_CHECKING:
    from diagnose.problems.segmentation.prompts.network import PromptNetwork

_LARGEST_SPECK, _SPECK_SHARE = 12, 0.05  # in cells of the decoder, and of the largest piece
_FINEST_GRID = 512  # cells a side
_HINT_LOGIT = 1.5  # a surer hint keeps the model from following a click


class Click(NamedTuple):
    x: float
    y: float
    adds: bool  # or else it takes away

    @property
    def pixel(self) -> Area:
        return Area(int(self.x), int(self.y), int(self.x) + 1, int(self.y) + 1)


class Outliner:
    """Shapes are worked out on a grid of cells over the region, so a large image costs little more than a small one.

    In a small region a cell is a pixel. Clicks and boxes are given in the slice's pixels.
    """

    def __init__(self, network: "PromptNetwork", encoded: EncodedPicture, region: Area) -> None:
        self.network, self.encoded, self.region = network, encoded, region
        self._size = int(region.height), int(region.width)
        shrinking = min(1, _FINEST_GRID / max(self._size))
        self.shape = max(1, round(region.height * shrinking)), max(1, round(region.width * shrinking))

    def propose(
        self,
        *,
        clicks: Sequence[Click] = (),
        box: Area | None = None,
        like: np.ndarray | None = None,
        several: bool = False,
    ) -> list[Proposal]:
        """Returns the model's logits for the cells. It starts from the cells of `like`."""
        points = [(*self._shares(click.x, click.y), click.adds) for click in clicks]
        corners = None if box is None else np.clip([*self._shares(*box[:2]), *self._shares(*box[2:])], 0, 1).tolist()
        hint = None if like is None else np.where(like, _HINT_LOGIT, -_HINT_LOGIT)
        proposals = self.network.decode(self.encoded, points=points, box=corners, hint=hint, several=several)
        return [each._replace(logits=resized(_without_specks(each.logits), self.shape)) for each in proposals]

    def cells_of(self, pixels: np.ndarray) -> np.ndarray:
        """Returns the cells that lie in a mask of the whole slice."""
        rows, columns = (
            ((np.arange(cells) + 0.5) * size / cells).astype(int)
            for cells, size in zip(self.shape, self._size, strict=True)
        )
        return pixels[self.region.window][rows][:, columns]

    def pixels_of(self, cells: np.ndarray, logits: np.ndarray | None = None) -> np.ndarray:
        """Returns the region's pixels in these cells. The `logits`, of which they are a piece, place the edge."""
        if self.shape == self._size:
            return cells
        surroundings = ndimage.binary_dilation(cells)
        return resized(np.where(surroundings, 1 if logits is None else logits, -1), self._size) > 0

    def cell_at(self, click: Click) -> tuple[int, int]:
        across, down = self._shares(click.x, click.y)
        return int(down * self.shape[0]), int(across * self.shape[1])

    def click_at(self, cell: Sequence[int], *, adds: bool) -> Click:
        x, y = self._position(cell[1] + 0.5, cell[0] + 0.5)
        return Click(x, y, adds)

    def cells_in(self, box: Area) -> np.ndarray:
        """Returns the cells that the box touches."""
        left, top, right, bottom = np.maximum([*self._shares(*box[:2]), *self._shares(*box[2:])], 0)
        height, width = self.shape
        cells = np.zeros(self.shape, bool)
        cells[Area(left * width, top * height, right * width, bottom * height).window] = True
        return cells

    def box_around(self, cells: np.ndarray) -> Area:
        ((rows, columns),) = ndimage.find_objects(cells.astype(np.uint8))
        return Area(*self._position(columns.start, rows.start), *self._position(columns.stop, rows.stop))

    def _shares(self, x: float, y: float) -> tuple[float, float]:
        return (x - self.region.left) / self.region.width, (y - self.region.top) / self.region.height

    def _position(self, column: float, row: float) -> tuple[float, float]:
        region, (height, width) = self.region, self.shape
        return region.left + column * region.width / width, region.top + row * region.height / height


def _without_specks(logits: np.ndarray) -> np.ndarray:
    """Returns the logits with pinholes filled, and without crumbs beside the largest piece."""
    for side in (logits > 0, logits <= 0):
        numbers, _ = ndimage.label(side)
        sizes = np.bincount(numbers[side], minlength=1)
        is_speck = (sizes <= _LARGEST_SPECK) & (sizes < _SPECK_SHARE * sizes.max())
        logits = np.where(side & is_speck[numbers], -logits, logits)
    return logits


def piece_at(cells: np.ndarray, cell: tuple[int, int]) -> np.ndarray:
    """Returns the connected piece that holds this cell. It is empty if none does."""
    numbers, _ = ndimage.label(cells)
    return cells & (numbers == numbers[cell])


def main_pieces(cells: np.ndarray, least_share: float, most: int) -> list[np.ndarray]:
    """Returns the connected pieces, the largest first, without those below this share of that one."""
    numbers, count = ndimage.label(cells)
    sizes = np.bincount(numbers.ravel(), minlength=count + 1)[1:]
    largest = np.argsort(-sizes, kind="stable")[:most]
    return [numbers == number + 1 for number in largest if sizes[number] >= least_share * sizes.max()]
