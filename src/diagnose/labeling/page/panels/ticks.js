// The findings that are ticked on the image on screen.
export class Ticks {
  #findings = new Set();
  #isTouched = false;

  // An image with an answer shows that. One without shows what was ticked on it before.
  show(queue, item) {
    Object.assign(this, { queue, item });
    this.#isTouched = false;
    this.#findings = queue.answerOf(item) ? new Set(this.#saved) : queue.unsaved.get(item.id) ?? new Set();
  }

  // Where a label is in doubt, the reader starts from it.
  startFrom(label) {
    if (!this.#findings.size) this.#findings = new Set(this.#namedIn(label));
  }

  has(finding) {
    return this.#findings.has(finding);
  }

  toggle(finding) {
    this.#isTouched = true;
    if (!this.#findings.delete(finding)) this.#findings.add(finding);
    if (this.queue.answerOf(this.item)) return;
    if (this.count) this.queue.unsaved.set(this.item.id, this.#findings);
    else this.queue.unsaved.delete(this.item.id);
  }

  get count() {
    return this.#findings.size;
  }

  get label() {
    return this.queue.classes.filter((name) => this.has(name)).join("|") || this.queue.no_finding;
  }

  // Whether the reader has made them differ from an answer that the image has.
  get areChanged() {
    if (!this.#isTouched || !this.queue.answerOf(this.item)) return false;
    return this.#saved.length !== this.count || !this.#saved.every((name) => this.has(name));
  }

  get #saved() {
    return this.#namedIn(this.queue.answerOf(this.item).label);
  }

  #namedIn(label) {
    return label.split("|").filter((name) => this.queue.classes.includes(name));
  }
}
