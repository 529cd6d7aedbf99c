import { request } from "./api.js";
import { $, showError, showNotice } from "./dom.js";
import { words } from "./words.js";

// The note box. A note stays with the image that it was typed on, and is sent again until the server has it.
export class Notes {
  #unsent = new Map();
  #item = null;

  constructor() {
    $("note").addEventListener("change", () => this.#take());
    $("note").addEventListener("keydown", ({ key }) => ["Enter", "Escape"].includes(key) && $("note").blur());
    addEventListener("pagehide", () => this.#take());
  }

  show(item, reader) {
    this.#take();
    [this.#item, this.reader] = [item, reader];
    $("note").value = item ? this.#unsent.get(item.id)?.text ?? item.note : "";
  }

  // Beside the page's steps, so that the click which took the focus away still counts.
  send() {
    for (const [id, note] of this.#unsent) {
      if (note.isUnderWay) continue;
      note.isUnderWay = true;
      request("note", { id, text: note.text, reader: note.reader }, { keepalive: true }).then(() => {
        if (this.#unsent.get(id) === note) this.#unsent.delete(id);
        showNotice(`Note saved on ${words.item} ${note.number}.`);
      }, (error) => {
        note.isUnderWay = false;
        showError(new Error(`The note on ${words.item} ${note.number} is not saved yet: keep this page open. ${error.message}`));
      });
    }
  }

  #take() {
    const [item, text] = [this.#item, $("note").value.trim()];
    if (!item || text === (this.#unsent.get(item.id)?.text ?? item.note)) return;
    item.note = text;
    this.#unsent.set(item.id, { text, reader: this.reader, number: item.number });
    this.send();
  }
}
