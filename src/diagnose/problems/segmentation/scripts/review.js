// Sees to it that a mask has been looked at before it is saved: a volume's slice by slice, and a dispute's side by side.
import { ask } from "../api.js";
import { $, element, showNotice } from "../dom.js";
import { forImage, stage, state, steps } from "../panels/base.js";
import { Addition } from "./addition.js";
import { Comparison } from "./comparison.js";
import { Tour } from "./tour.js";

const NOTHING_TO_REVIEW = { stops: [], pairs: [] };

function fetchReview(id, masks) {
  const query = new URLSearchParams([["queue", state.queue.queue], ...masks.map((name) => ["mask", name])]);
  return ask(`review/${id}?${query}`);
}

export class Review extends Addition {
  #comparison = new Comparison(this.editor);
  #tour = new Tour({
    isShowing: () => this.editor.isOnScreen,
    isOutlined: (place) => this.editor.mask.read(place).some(Boolean),
  });
  #reviewed = null; // the names of the masks whose stops are known

  constructor(editor) {
    super(editor);
    document.head.append(element("link", { rel: "stylesheet", href: "scripts/review.css" }));
    editor.history.onChange(() => this.#tour.update());
    editor.onEdit(({ byMachine, places }) => byMachine && this.#leadTo(places));
  }

  controls(panel) {
    panel.keys[","] = () => forImage(() => this.#comparison.show(!this.#comparison.isShowing));
    panel.keys["."] = () => forImage(() => this.#tour.goToFollowing());
    return [];
  }

  draw() {
    this.#comparison.draw();
    if (state.view !== "image") return;
    const { length: left } = this.#tour.left;
    const noun = stage.slices.stack?.frameSeconds ? "frame" : "slice";
    if (left) $("confirm").lastChild.textContent = `Next ${noun} to check (${left} left)`;
    else if (this.#comparison.isShowing) $("confirm").lastChild.textContent = "Take a mask, below the picture";
    if (left || this.#comparison.isShowing) $("confirm").disabled = !left;
  }

  // The server then has the answer ready.
  fetchAhead(item) {
    const isDue = state.queue.unit === "series" && item.draft && !state.queue.answerOf(item);
    if (isDue) fetchReview(item.id, [item.draft]).catch(() => {});
  }

  beforeImage() {
    if (this.editor.mask) return; // the same item, with another of its masks
    this.#reviewed = null;
    this.#tour.end();
    this.#comparison.close();
  }

  async afterImage() {
    const { editor } = this;
    const { queue, item, opinions, panel } = state;
    editor.mask.onChange(() => this.#comparison.show(false)); // a stroke must be seen
    const reads = opinions.filter(({ mask }) => mask);
    const isDispute = reads.length > 1;
    const isSaved = Boolean(editor.source.name) && editor.source.name === panel.answer?.mask;
    const masks = isDispute ? reads.map(({ mask }) => mask) : [editor.source.name].filter(Boolean);
    const name = JSON.stringify([queue.workspace, queue.reader, queue.queue, item.id, masks, isSaved]);
    if (name === this.#reviewed) return;
    this.#reviewed = null;
    const { ownPlane } = stage.slices.stack;
    const isAsked = isDispute || (masks.length && !isSaved && ownPlane.count > 1);
    const { stops, pairs } = isAsked ? await fetchReview(item.id, masks) : NOTHING_TO_REVIEW;
    if (isDispute && !this.#comparison.isOpen) {
      await this.#comparison.open(reads, pairs);
      this.#comparison.show(!isSaved && !editor.isEdited);
    }
    if (ownPlane.count > 1) this.#beginTour(name, isSaved ? [] : stops, ownPlane.name);
    this.#reviewed = name;
  }

  confirm() {
    const { editor } = this;
    if (steps.isBusy || !editor.mask) return false; // the panel says why there is no answer
    if (!this.#reviewed) {
      steps.take(() => this.afterImage()); // it failed before
    } else if (this.#tour.left.length) {
      editor.overlay.hide(false);
      this.#tour.goOn();
    } else if (this.#comparison.isShowing) {
      showNotice("Take a reader's mask, or their union or intersection. Then correct it, and press Enter.");
    } else {
      return false;
    }
    return true;
  }

  #beginTour(name, stops, plane) {
    const isKnown = this.#tour.begin(name, stops.map((stop) => ({ ...stop, plane })));
    // Strokes from another browser: nothing here says which of their slices have been seen.
    if (!isKnown && this.editor.isEdited) this.#tour.add(this.editor.mask.slicesWith(plane).map((slice) => ({ plane, slice })));
  }

  #leadTo(places) {
    const { plane, slice } = this.editor.place ?? {};
    this.#tour.add(places.filter((place) => place.plane !== plane || place.slice !== slice));
    steps.draw();
  }
}
