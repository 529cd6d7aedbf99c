// A panel takes the answers of one kind of problem. The problem's package has a panel.js, whose default export extends
// this class. The server puts that file beside page.js, so it imports "./panels/base.js", "./dom.js" and so on.
import { askToRedo, give } from "../answering.js";
import { thumbnail } from "../api.js";
import { element, percent } from "../dom.js";
import { state } from "../state.js";
import { words } from "../words.js";

// What a panel may use of the page. It reads `state`, and writes only to `state.queue.unsaved`. Its further scripts lie
// in the package's scripts/, which is served under that name. One that draws also uses drawing/ and viewer/tool.js.
export { forImage, give } from "../answering.js";
export { stage, state, steps } from "../state.js";

export class Panel {
  keys = {}; // what each of its keys does. They win over the page's
  answerName = "class"; // as in "now give its class"
  inputName = "changes"; // what a reader has entered and not saved, in the plural
  takesKeyParts = true; // whether a reader may mark the slices, views or tiles that show the answer
  history = null; // if the reader draws, a History of the edits. Undo takes those back before any answer

  // Returns the controls, and fills `keys`. It is called again for each queue, since the classes may have changed.
  controls() {
    return [];
  }

  // Brings the controls up to date after each step. By then, the page has disabled the buttons if no image is open.
  draw() {}

  // `state.item` is about to load. Nothing of the last image may stay.
  beforeImage() {
    this.revert();
  }

  // Loads what must be there when the OpenItem is shown. `state.opinions` are known. If it fails, so does the image.
  async prepareImage(opened) {}

  // The image is on screen.
  afterImage() {}

  // This item of the queue is likely to come next.
  fetchAhead(item) {}

  // Shows the image's saved answer again, or else what the reader had entered on it.
  revert() {}

  // If the reader has changed the image's saved answer, the new label. Leaving the image saves it, and Undo drops it.
  get changedLabel() {
    return null;
  }

  // What Enter does on an image.
  confirm() {
    const [present] = state.opinions;
    if (state.queue.queue === "doubted" && present) give(present);
  }

  // What a click on one of `state.opinions` does.
  choose(opinion, event) {
    give(opinion, event);
  }

  // A label in words. It is never asked of OOD and skip.
  describe(label) {
    return label;
  }

  // The same, as the Undo button names it.
  describeForUndo(label) {
    return this.describe(label);
  }

  // The model's guess in words.
  describeGuess({ guess, confidence }) {
    return `${guess} (${percent(confidence)})`;
  }

  // An item's picture in the review grid.
  tile(item) {
    return thumbnail(item.id, `${words.Item} ${item.number}`);
  }

  // The saved answer of the image on screen, or null.
  get answer() {
    return state.view === "image" ? state.queue.answerOf(state.item) : null;
  }

  // Returns a button that shows its key, if it has one, and lets the key do the same.
  button(key, text, action, properties = {}) {
    if (key) this.keys[key] = action;
    return element("button", { ...properties, onclick: action }, element("kbd", { hidden: !key }, key?.toUpperCase() ?? ""), text);
  }

  // Returns the button that redoes an edit of the `history`. Let `draw` disable it.
  redoButton() {
    return element("button", { id: "redo", title: "Ctrl-Y, or Ctrl-Shift-Z", onclick: askToRedo }, "Redo");
  }

  // Returns the button of Enter. Its last child takes the text.
  confirmButton() {
    const onclick = (event) => this.confirm(event);
    return element("button", { id: "confirm", className: "main", onclick }, element("kbd", {}, "Enter"), element("span", {}));
  }
}
