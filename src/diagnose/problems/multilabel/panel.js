// A finding's key ticks it, and Enter saves all that are ticked.
import { $, counted } from "./dom.js";
import { forImage, give, state, steps } from "./panels/base.js";
import { ClassPanel } from "./panels/classes.js";

const findingsIn = (label) => new Set(label.split("|").filter((name) => state.queue.classes.includes(name)));
const labelOf = (findings) => [...findings].sort().join("|") || state.queue.no_finding;

export default class FindingsPanel extends ClassPanel {
  inputName = "ticks";
  #ticks = new Set();
  #isTouched = false;

  controls() {
    return [...super.controls(), this.confirmButton()];
  }

  press(finding) {
    forImage(() => {
      const { queue, item } = state;
      this.#isTouched = true;
      if (!this.#ticks.delete(finding)) this.#ticks.add(finding);
      if (this.#ticks.size && !this.answer) queue.unsaved.set(item.id, this.#ticks);
      else queue.unsaved.delete(item.id);
      steps.draw();
    });
  }

  isPressed(finding) {
    return this.#ticks.has(finding);
  }

  draw() {
    super.draw();
    const count = this.#ticks.size;
    $("confirm").lastChild.textContent = count ? `Save ${counted(count, "finding")}` : `Save as ${state.queue.no_finding}`;
  }

  // Where a label is in doubt, the reader starts from it.
  afterImage() {
    if (state.queue.queue === "doubted" && !this.answer && !this.#ticks.size) this.#ticks = findingsIn(state.opinions[0].label);
  }

  revert() {
    this.#isTouched = false;
    this.#ticks = this.answer ? findingsIn(this.answer.label) : state.queue.unsaved.get(state.item.id) ?? new Set();
  }

  get changedLabel() {
    if (!this.#isTouched || !this.answer) return null;
    const label = labelOf(this.#ticks);
    return label === labelOf(findingsIn(this.answer.label)) ? null : label;
  }

  confirm(event) {
    give({ label: labelOf(this.#ticks) }, event);
  }

  describe(label) {
    return label.replaceAll("|", ", ");
  }
}
