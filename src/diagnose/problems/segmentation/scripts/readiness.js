import { ask } from "../api.js";
import { stage, state } from "../panels/base.js";
import { gazeAt } from "./prompting.js";

const SETTLE_MS = 200; // so that slices which only pass by are not encoded
const POLL_MS = 700;

// Tells the server what is on screen, so that it encodes that first, and learns whether a click would have to wait.
export class Readiness {
  reply = {}; // may have `waiting`, `loading` or `failure`
  #pane = null; // that the pointer was last over
  #told = "";
  #timer = null;

  constructor(editor, onChange) {
    Object.assign(this, { editor, onChange });
    stage.panes.onChange(() => this.#tellSoon(SETTLE_MS));
  }

  pointAt(pane) {
    if (pane === this.#pane) return;
    this.#pane = pane;
    this.#tellSoon(SETTLE_MS);
  }

  // For a new image, and after a click.
  refresh() {
    this.#told = "";
    this.#tellSoon(0);
  }

  #tellSoon(delay) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#tell(), delay);
  }

  async #tell() {
    const { mask } = this.editor;
    const pane = this.#pane?.place && !this.#pane.element.hidden ? this.#pane : stage.panes.active;
    if (!mask || !pane.place || state.view !== "image") return;
    const gaze = gazeAt(pane, mask);
    const text = JSON.stringify(gaze);
    if (!this.reply.waiting && this.#told && (text === this.#told || this.reply.failure)) return;
    this.#told = text;
    const reply = await ask("gaze", gaze).catch(() => ({})); // a click would say what is wrong
    if (text !== this.#told) return;
    this.reply = reply;
    this.onChange();
    if (reply.waiting) this.#tellSoon(POLL_MS);
  }
}
