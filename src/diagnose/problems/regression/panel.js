// A field takes the number, and Enter saves it. The server reads it, so it is sent as it was typed.
import { $, element, showNotice } from "./dom.js";
import { forImage, give, Panel, state, steps } from "./panels/base.js";

const NUMBER_KEYS = [..."0123456789-.,"];
const EDITING_KEYS = ["Backspace", "Delete"];
const CARET_KEYS = ["ArrowLeft", "ArrowRight", "Home", "End"];

export default class NumberPanel extends Panel {
  answerName = "number";
  inputName = "digits";
  #isTouched = false;
  #isTypingAhead = false; // a number has been begun while its image loads
  #field = element("input", {
    id: "number",
    ariaLabel: "The number",
    placeholder: "A number",
    autocomplete: "off",
    maxLength: 40,
    oninput: () => this.#keep(),
  });

  constructor() {
    super();
    addEventListener("keydown", (event) => this.#takeKey(event), { capture: true });
  }

  controls() {
    // The page finds these by their place on a keyboard that has other signs there.
    for (const key of NUMBER_KEYS) this.keys[key] = () => this.#typeOnImage(key);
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

  get #isTyping() {
    if (steps.isBusy) return this.#isTypingAhead;
    return Boolean(this.#text) && (this.#isTouched || !this.answer);
  }

  // Once anything is typed, no letter is a shortcut, wherever the focus is: "5um" must not undo. Escape drops the text.
  #takeKey(event) {
    const { key, target } = event;
    const isInField = target === this.#field;
    const isElsewhere = !isInField && target.matches("input:not([type=range]), textarea");
    if (state.view !== "image" || isElsewhere || document.querySelector("dialog[open]")) return;
    const isCharacter = key.length === 1 && !event.ctrlKey && !event.metaKey;
    const isText = isCharacter && (this.#isTyping || NUMBER_KEYS.includes(key));
    const isEditing = EDITING_KEYS.includes(key) ? isInField || this.#isTyping : CARET_KEYS.includes(key) && this.#isTyping;
    if (key === "Escape" && !steps.isBusy) this.#drop();
    if (!isText && !isEditing) return;
    event.stopPropagation();
    if (isText && (steps.isBusy || !isInField)) {
      event.preventDefault();
      this.#typeOnImage(key);
    } else this.#field.focus({ preventScroll: true });
  }

  #typeOnImage(key) {
    this.#isTypingAhead = steps.isBusy;
    forImage(() => {
      const field = this.#field;
      field.focus({ preventScroll: true });
      field.setRangeText(key, field.selectionStart, field.selectionEnd, "end");
      this.#keep();
    });
  }

  #drop() {
    state.queue.unsaved.delete(state.item.id);
    this.revert();
    steps.draw();
  }

  #keep() {
    const { queue, item } = state;
    this.#isTouched = true;
    this.#isTypingAhead = false;
    if (this.#text && !this.answer) queue.unsaved.set(item.id, this.#text);
    else queue.unsaved.delete(item.id);
    steps.draw();
  }
}
