import { element } from "../dom.js";
import { isLarge, putAsBitmap } from "../viewer/bitmaps.js";

const TILE = 256; // a large slice is cut into tiles, since a bitmap can only be replaced as a whole

const asTracks = (parts) => parts.map((part) => `${part}fr`).join(" ");

function partsOf(length, side) {
  return Array.from({ length: Math.ceil(length / side) }, (_, at) => Math.min(side, length - at * side));
}

// The mask in one pane, with a pixel for each voxel.
export class Sheet {
  mask = null;
  #place = null;
  #size = { width: 0, height: 0 };
  #tiles = [];
  #holder = element("div", { className: "mask-sheet" });

  // `palette` has each value's four bytes. The `id` is for its first canvas.
  constructor(pane, palette, id) {
    Object.assign(this, { pane, palette, id });
    pane.frame.prepend(this.#holder);
  }

  show(mask, picture) {
    const isSame = mask === this.mask && picture?.plane === this.#place?.plane && picture?.slice === this.#place?.slice;
    this.#holder.classList.toggle("reduced", this.pane.viewer.scale < 1);
    this.#holder.hidden = !mask;
    if (isSame) return;
    this.mask = mask;
    this.#place = mask && { plane: picture.plane, slice: picture.slice };
    if (!mask) return;
    const { width, height } = mask.sizeOf(this.#place);
    const { isBlank } = mask.classes;
    if (isBlank || width !== this.#size.width || height !== this.#size.height) this.#cut(width, height);
    if (!isBlank) this.#draw(0, 0, width, height);
  }

  // `corners` are two voxels.
  redraw(corners) {
    const pixels = corners.map((voxel) => this.mask.pixelOf(this.#place.plane, voxel));
    const rangeOf = (key) => pixels.map((pixel) => pixel[key]).sort((one, other) => one - other);
    const [[first, last], [left, right], [top, bottom]] = ["slice", "x", "y"].map(rangeOf);
    if (first <= this.#place.slice && this.#place.slice <= last) this.#draw(left, top, right + 1, bottom + 1);
  }

  // Makes empty tiles, which are hidden until they are drawn on.
  #cut(width, height) {
    const side = isLarge({ width, height }) ? TILE : Math.max(width, height);
    const [widths, heights] = [partsOf(width, side), partsOf(height, side)];
    this.#size = { width, height };
    this.#tiles = heights.flatMap((height, row) => widths.map((width, column) => {
      const canvas = element("canvas", { className: "overlay", width, height, hidden: true });
      canvas.style.gridArea = `${row + 1} / ${column + 1} / span 1 / span 1`;
      return { canvas, x: column * side, y: row * side };
    }));
    if (this.id) this.#tiles[0].canvas.id = this.id;
    this.#holder.style.gridTemplate = `${asTracks(heights)} / ${asTracks(widths)}`;
    this.#holder.replaceChildren(...this.#tiles.map(({ canvas }) => canvas));
  }

  // `right` and `bottom` lie just beyond it.
  #draw(left, top, right, bottom) {
    for (const { canvas, x, y } of this.#tiles) {
      const from = { x: Math.max(left, x), y: Math.max(top, y) };
      const width = Math.min(right, x + canvas.width) - from.x;
      const height = Math.min(bottom, y + canvas.height) - from.y;
      if (width <= 0 || height <= 0) continue;
      if (isLarge(this.#size)) putAsBitmap(canvas, this.#patch({ x, y }, canvas.width, canvas.height));
      else canvas.getContext("2d").putImageData(this.#patch(from, width, height), from.x, from.y);
      canvas.hidden = false;
    }
  }

  #patch({ x: left, y: top }, width, height) {
    const { palette, mask: { voxels } } = this;
    const { start, down, across } = this.mask.sizeOf(this.#place);
    const patch = new ImageData(width, height);
    const colours = new Uint32Array(patch.data.buffer);
    for (let y = top, to = 0; y < top + height; y += 1) {
      for (let x = 0, from = start + y * down + left * across; x < width; x += 1, from += across) {
        colours[to++] = palette[voxels[from]];
      }
    }
    return patch;
  }
}
