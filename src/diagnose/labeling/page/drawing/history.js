const MOST_STEPS = 500;

// The edits of the drawing on screen. A panel that has one as its `history` gets the page's Undo and Redo.
export class History {
  #done = [];
  #undone = [];
  #listeners = [];

  // Calls `listener` after each edit, undo and redo.
  onChange(listener) {
    this.#listeners.push(listener);
  }

  // The step that `undo` would take back, if any.
  get latest() {
    return this.#done.at(-1);
  }

  get canRedo() {
    return this.#undone.length > 0;
  }

  // Takes an edit that has been made: { name, undo(), redo() }. Its name follows "Undo", as "the stroke" does.
  add(step) {
    this.#done = [...this.#done.slice(1 - MOST_STEPS), step];
    this.#undone = [];
    this.#tell();
  }

  undo() {
    this.#move(this.#done, this.#undone, "undo");
  }

  redo() {
    this.#move(this.#undone, this.#done, "redo");
  }

  // For another image. No listener is called, since nothing was edited.
  clear() {
    [this.#done, this.#undone] = [[], []];
  }

  #move(from, to, action) {
    const step = from.pop();
    if (!step) return;
    to.push(step);
    step[action]();
    this.#tell();
  }

  #tell() {
    for (const listener of this.#listeners) listener();
  }
}
