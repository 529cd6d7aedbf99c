import { $, showError, showNotice } from "../dom.js";
import { stage, state, steps } from "../panels/base.js";
import { Addition } from "./addition.js";
import { applyOutlines, askPatiently, fromRuns, gazeAt, toRuns } from "./prompting.js";

const TITLE = "Carry to the next slices";

// Takes the outline of the chosen class from the slice on screen to its neighbours, each way until the structure ends.
export class Carrying extends Addition {
  #job = null; // { slices, at, isOff }

  controls(panel) {
    this.button = panel.button("'", TITLE, () => (this.#job ? this.#finish("You stopped it.") : this.#start()), { id: "carry" });
    return [this.button];
  }

  beforeImage() {
    if (!this.#job) return;
    this.#job.isOff = true;
    this.#job = null;
    showNotice("The outline was still being carried, and the further slices have been dropped.");
  }

  // Slices that have not been seen must not be saved.
  confirm() {
    if (!this.#job) return false;
    this.#finish("You stopped it.");
    return true;
  }

  draw() {
    const { mask, place } = this.editor;
    if (mask && place) this.button.hidden = mask.countOf(place.plane) < 2;
    this.button.lastChild.textContent = this.#job ? `Stop carrying, at slice ${this.#job.at + 1}` : TITLE;
    if (this.#job) $("confirm").lastChild.textContent = "Stop carrying";
  }

  async #start() {
    const { mask, place, value } = this.editor;
    if (state.view !== "image" || !mask || !place || this.button.hidden) return;
    const first = mask.read(place);
    if (!value || !first.includes(value)) return showNotice("Outline the chosen class on this slice first.");
    const job = (this.#job = { slices: [], at: place.slice, isOff: false });
    const start = { ...gazeAt(stage.panes.active, mask), value, first: toRuns(first), first_slice: place.slice };
    try {
      const ends = [await this.#carry(job, start, 1), await this.#carry(job, start, -1)];
      if (!job.isOff) this.#finish([...new Set(ends)].join(" "));
    } catch (error) {
      if (job.isOff) return;
      this.#finish("");
      showError(error);
    }
  }

  // Goes one way, and returns why it went no further.
  async #carry(job, start, step) {
    const { mask } = this.editor;
    const onWait = (reason) => showNotice(`Carrying waits at slice ${job.at + 1}. ${reason}…`);
    let previous = start.first;
    for (let slice = start.slice + step; !job.isOff && slice >= 0 && slice < mask.countOf(start.plane); slice += step) {
      const place = { plane: start.plane, slice };
      const sent = mask.read(place);
      job.at = slice;
      steps.draw();
      const reply = await askPatiently("carry", { ...start, slice, previous, classes: toRuns(sent) }, job, onWait);
      if (!reply?.classes) return reply?.ended;
      job.slices.push({ place, sent, outlined: fromRuns(reply.classes, sent.length) });
      previous = reply.classes;
    }
    return "The volume ends.";
  }

  // What it has got so far becomes one undo step.
  #finish(reason) {
    const { slices } = Object.assign(this.#job, { isOff: true });
    this.#job = null;
    const numbers = slices.map(({ place }) => place.slice + 1);
    const [lowest, highest] = [Math.min(...numbers), Math.max(...numbers)];
    const where = lowest === highest ? `slice ${lowest}` : `slices ${lowest} to ${highest}`;
    const hasChanged = applyOutlines(this.editor, "the carrying", slices);
    showNotice(hasChanged ? `Carried to ${where}: look through them. ${reason}` : `Nothing was carried. ${reason}`, { lasting: hasChanged });
    steps.draw();
  }
}
