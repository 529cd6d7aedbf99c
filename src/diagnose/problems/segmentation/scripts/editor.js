import { showError } from "../dom.js";
import { History } from "../drawing/history.js";
import { dropUnsaved, keepUnsaved } from "../drawing/unsaved.js";
import { stage, steps } from "../panels/base.js";
import { GIVEN, MaskEdit } from "./edit.js";
import { loadMask, loadUnsaved } from "./loading.js";
import { Overlay } from "./overlay.js";

const NO_SOURCE = { name: "", title: "", isDraft: false };

// Holds the mask of the open item, and what the reader has done to it.
export class Editor {
  mask = null;
  source = NO_SOURCE; // the stored mask that it began as. Its `name` is empty if it began blank
  isEdited = false; // whether it differs from that
  value = 1; // what the tools draw: a class, or 0 for the background
  tool = null;
  history = new History();
  overlay = new Overlay();
  #item = null;
  #editListeners = [];

  constructor() {
    this.history.onChange(() => this.#keep());
  }

  // The plane and the slice of the active pane, or null while they load.
  get place() {
    return stage.panes.active.place;
  }

  // Only a mask that the reader can see may be accepted.
  get isOnScreen() {
    return Boolean(this.mask && this.place) && !this.overlay.isHidden;
  }

  // Calls `listener` after each finished edit, with its `name`, the `places` that it wrote, and `byMachine`.
  onEdit(listener) {
    this.#editListeners.push(listener);
  }

  // A MaskTool.
  use(tool) {
    stage.panes.use(tool.draws ? tool : null);
    this.tool = tool;
    steps.draw();
  }

  close() {
    stage.panes.strokes.settle();
    this.#begin(null, NO_SOURCE);
    this.#item = null;
  }

  // Opens the mask of an OpenItem: the reader's unsaved one, or else the `source`.
  async open(item, source) {
    const base = await loadMask(item, source.name).catch((error) => {
      if (error.offline || error.stale || !source.name) throw error;
      showError(error); // the reader can still draw
      source = NO_SOURCE;
      return loadMask(item, "");
    });
    const unsaved = await loadUnsaved(item, base);
    this.#item = item;
    this.#begin(unsaved ?? base, { ...source, blocks: [...base.classes.blocks] });
    if (unsaved && !this.isEdited) dropUnsaved(item.id);
  }

  // Returns any stored mask of the open item.
  load(name) {
    return loadMask(this.#item, name);
  }

  // Puts another stored mask in its place. Returns whether that hides strokes, which Undo then brings back.
  async switchTo(source) {
    const other = await this.load(source.name);
    stage.panes.strokes.settle();
    const [before, after] = [this.source, { ...source, blocks: [...other.classes.blocks] }];
    if (!this.isEdited) {
      this.#begin(other, after);
      return false;
    }
    const turn = (mask, source) => () => this.#show(mask, source);
    const step = { name: `the change to ${source.title}`, undo: turn(this.mask, before), redo: turn(other, after) };
    step.redo();
    this.history.add(step);
    return true;
  }

  // Returns a MaskEdit, which Undo will call by this `name`. `origin` is one of edit.js.
  edit(name, { byMachine = false, origin = byMachine ? GIVEN : null } = {}) {
    const { mask } = this;
    this.overlay.hide(false);
    return new MaskEdit(mask, origin, ({ places, undo, redo }) => {
      if (mask !== this.mask) return;
      const shown = (action) => () => (action(), this.#reveal(places));
      this.history.add({ name, undo: shown(undo), redo: shown(redo) });
      for (const listener of this.#editListeners) listener({ name, byMachine, places });
    });
  }

  // Goes back to the source, as one more edit.
  discard() {
    const edit = this.edit("the discarding");
    edit.restore(this.source.blocks);
    edit.finish();
  }

  #begin(mask, source) {
    this.history.clear();
    this.#show(mask, source);
    this.isEdited = Boolean(mask) && !mask.classes.equals(source.blocks);
  }

  #show(mask, source) {
    Object.assign(this, { mask, source });
    this.overlay.show(mask);
  }

  // Undo must not change a slice behind the reader's back.
  #reveal(places) {
    const { place } = this;
    this.overlay.hide(false);
    if (places.length === 1 && places[0].plane === place?.plane) stage.slices.goTo(places[0].slice);
  }

  #keep() {
    this.isEdited = !this.mask.classes.equals(this.source.blocks);
    if (this.isEdited) keepUnsaved(this.#item.id, this.mask.pack());
    else dropUnsaved(this.#item.id);
    steps.draw();
  }
}
