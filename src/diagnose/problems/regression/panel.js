// A field takes the number, and Enter saves it. The server reads it, so it is sent as it was typed.
import { $, element, showNotice } from "./dom.js";
import { forImage, give, Panel, state, steps } from "./panels/base.js";

const NUMBER_KEYS = [..."0123456789-.,"];
const EDITING_KEYS = ["Backspace", "Delete"];
const CARET_KEYS = ["ArrowLeft", "ArrowRight", "Home", "End"];
const VERDICT_KEYS = ["o", "s", "u"]; // junk, skip and undo

export default class NumberPanel extends Panel {
  answerName = "number";
  inputName = "digits";
  #isTouched = false;
  #field = element("input", {
    id: "number",
    ariaLabel: "The number",
    placeholder: "A number",
    autocomplete: "off",
    maxLength: 40,
    oninput: () => this.#keep(),
    onkeydown: (event) => this.#isForField(event) && event.stopPropagation(),
  });

  controls() {
    // These come here when the field has lost the focus, or while the next image loads.
    for (const key of NUMBER_KEYS) this.keys[key] = () => forImage(() => this.#type(key));
    return [this.#field, this.confirmButton()];
  }

  draw() {
    const isOnImage = state.view === "image";
    if (!isOnImage) this.#field.blur(); // or it would swallow the keys while it is disabled
    this.#field.disabled = !isOnImage;
    $("confirm").lastChild.textContent = this.#text ? `Save ${this.#text}` : "Type a number";
    $("confirm").disabled ||= !this.#text;
  }

  afterImage() {
    this.#field.focus({ preventScroll: true });
    this.#field.select();
  }

  revert() {
    this.#isTouched = false;
    this.#field.value = this.answer ? this.#savedText : state.queue.unsaved.get(state.item.id) ?? "";
    this.#field.select();
  }

  get changedLabel() {
    const isChanged = this.#isTouched && this.answer && this.#text && this.#text !== this.#savedText;
    return isChanged ? this.#text : null;
  }

  // What the server refuses stays in the field, to be mended.
  confirm(event) {
    if (this.#text) give({ label: this.#text }, event);
    else if (state.queue.queue === "doubted") super.confirm();
    else showNotice("Type a number first.");
  }

  describeGuess({ guess }) {
    return guess;
  }

  get #text() {
    return this.#field.value.trim();
  }

  get #savedText() {
    return state.queue.isUsable(this.answer) ? this.answer.label : "";
  }

  // Before the reader types, all keys but a number's are the page's. After a digit, those of junk, skip and undo still
  // are. Once a space or a letter has begun a unit, as in "3 months", no letter is a shortcut.
  #isForField({ key, ctrlKey, metaKey }) {
    if (EDITING_KEYS.includes(key)) return true;
    if (steps.isBusy || ctrlKey || metaKey) return false;
    if (NUMBER_KEYS.includes(key)) return true;
    const { value, selectionStart, selectionEnd } = this.#field;
    if (selectionEnd - selectionStart === value.length) return false;
    if (CARET_KEYS.includes(key)) return true;
    const isInUnit = /[\s\p{L}]/u.test(value);
    return key.length === 1 && (isInUnit || !VERDICT_KEYS.includes(key.toLowerCase()));
  }

  #type(key) {
    const field = this.#field;
    field.focus({ preventScroll: true });
    field.setRangeText(key, field.selectionStart, field.selectionEnd, "end");
    this.#keep();
  }

  #keep() {
    const { queue, item } = state;
    this.#isTouched = true;
    if (this.#text && !this.answer) queue.unsaved.set(item.id, this.#text);
    else queue.unsaved.delete(item.id);
    steps.draw();
  }
}
