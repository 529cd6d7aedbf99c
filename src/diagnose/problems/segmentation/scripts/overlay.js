import { $ } from "../dom.js";
import { stage, state } from "../panels/base.js";
import { UNJUDGED } from "./mask.js";
import { Sheet } from "./sheet.js";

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
