// A finding's key ticks it, and Enter saves all that are ticked.
import { $, counted } from "./dom.js";
import { forImage, give, state, steps } from "./panels/base.js";
import { ClassPanel } from "./panels/classes.js";
import { Ticks } from "./panels/ticks.js";

export default class FindingsPanel extends ClassPanel {
  inputName = "ticks";
  #ticks = new Ticks();

  controls() {
    return [...super.controls(), this.confirmButton()];
  }

  press(finding) {
    forImage(() => {
      this.#ticks.toggle(finding);
      steps.draw();
    });
  }

  isPressed(finding) {
    return this.#ticks.has(finding);
  }

  draw() {
    super.draw();
    const { count } = this.#ticks;
    $("confirm").lastChild.textContent = count ? `Save ${counted(count, "finding")}` : `Save as ${state.queue.no_finding}`;
  }

  afterImage() {
    if (state.queue.queue === "doubted" && !this.answer) this.#ticks.startFrom(state.opinions[0].label);
  }

  revert() {
    this.#ticks.show(state.queue, state.item);
  }

  get changedLabel() {
    return this.#ticks.areChanged ? this.#ticks.label : null;
  }

  confirm(event) {
    give({ label: this.#ticks.label }, event);
  }

  describe(label) {
    return label.replaceAll("|", ", ");
  }
}
