import { $, element } from "../dom.js";
import { stage, state } from "../panels/base.js";
import { UNJUDGED } from "./mask.js";

const UNJUDGED_COLOUR = [120, 120, 140];

// Lays a mask over the slice that is on screen, in every pane.
export class Overlay {
  mask = null;
  isHidden = false;
  #sheets = new Map(); // by pane
  #palette = new Uint32Array(256);
  #heard = new WeakSet();

  constructor() {
    stage.panes.onChange(() => stage.panes.all.forEach((pane) => this.follow(pane)));
  }

  show(mask, colours = state.queue.colours) {
    this.mask = mask;
    this.hide(false);
    if (mask && !this.#heard.has(mask)) {
      this.#heard.add(mask);
      mask.onChange((box) => this.#sheets.forEach((sheet) => sheet.mask === mask && sheet.redraw(box)));
    }
    const bytes = new Uint8Array(this.#palette.buffer);
    colours.forEach((colour, index) => bytes.set([...colour, 255], 4 * (index + 1)));
    bytes.set([...UNJUDGED_COLOUR, 255], 4 * UNJUDGED);
    for (const pane of new Set([...this.#sheets.keys(), ...stage.panes.all])) this.follow(pane);
  }

  hide(isHidden) {
    this.isHidden = $("stage").classList.toggle("without-overlay", isHidden);
  }

  // Call it when a pane may have another picture.
  follow(pane) {
    const picture = this.mask && pane.viewer.picture;
    if (!this.#sheets.has(pane)) {
      if (!picture) return;
      this.#sheets.set(pane, new Sheet(pane, this.#palette, this.#sheets.size ? "" : "overlay"));
    }
    this.#sheets.get(pane).show(picture ? this.mask : null, picture);
  }
}

// The mask in one pane, with a pixel for each voxel.
class Sheet {
  mask = null;
  #place = null;

  constructor(pane, palette, id) {
    Object.assign(this, { pane, palette, canvas: element("canvas", { className: "overlay", ...(id && { id }) }) });
    pane.frame.prepend(this.canvas);
  }

  show(mask, picture) {
    const { canvas } = this;
    const isSame = mask === this.mask && picture?.plane === this.#place?.plane && picture?.slice === this.#place?.slice;
    canvas.classList.toggle("reduced", this.pane.viewer.scale < 1);
    if (isSame) return;
    this.mask = mask;
    this.#place = mask && { plane: picture.plane, slice: picture.slice };
    const { width, height } = mask?.sizeOf(this.#place) ?? { width: 0, height: 0 };
    if (width !== canvas.width || height !== canvas.height) Object.assign(canvas, { width, height });
    canvas.hidden = !mask || mask.classes.isBlank;
    if (canvas.hidden) canvas.getContext("2d").clearRect(0, 0, width, height);
    else this.#draw(0, 0, width, height);
  }

  // `corners` are two voxels.
  redraw(corners) {
    const pixels = corners.map((voxel) => this.mask.pixelOf(this.#place.plane, voxel));
    const rangeOf = (key) => pixels.map((pixel) => pixel[key]).sort((one, other) => one - other);
    const [[first, last], [left, right], [top, bottom]] = ["slice", "x", "y"].map(rangeOf);
    if (first <= this.#place.slice && this.#place.slice <= last) this.#draw(left, top, right - left + 1, bottom - top + 1);
  }

  #draw(left, top, width, height) {
    const { palette, mask: { voxels } } = this;
    const { start, down, across } = this.mask.sizeOf(this.#place);
    const patch = new ImageData(width, height);
    const colours = new Uint32Array(patch.data.buffer);
    for (let y = top, to = 0; y < top + height; y += 1) {
      for (let x = 0, from = start + y * down + left * across; x < width; x += 1, from += across) {
        colours[to++] = palette[voxels[from]];
      }
    }
    this.canvas.getContext("2d").putImageData(patch, left, top);
    this.canvas.hidden = false;
  }
}
