import { ask, request } from "./api.js";

const PAGE = sessionStorage.getItem("page") ?? String(crypto.getRandomValues(new BigUint64Array(1))[0]);
// Only a reload may find the name again: a duplicated tab must get one of its own.
sessionStorage.removeItem("page");
addEventListener("pagehide", () => sessionStorage.setItem("page", PAGE));

// A list of images as this reader has it: the batch, the disputes or the doubted labels.
export class Queue {
  held = []; // the ids that the server keeps from other readers
  progress = {};
  ticked = new Map(); // findings that are not saved yet, by image
  #undoable = [];

  constructor(content) {
    this.update(content);
  }

  update(content) {
    Object.assign(this, content);
    this.byId = new Map(this.items.map((item, at) => [item.id, Object.assign(item, { number: at + 1 })]));
  }

  async refresh() {
    const content = await ask(`batch?queue=${this.queue}`);
    if (content.reader === this.reader && (content.round === this.round || this.queue !== "batch")) this.update(content);
    await this.hold([]); // which tells of an ended round
  }

  // The answer to show. Where readers share the work, that is never somebody else's.
  answerOf(item) {
    return (this.shared ? item.own : item.label && item) || null;
  }

  isUsable(answer) {
    return Boolean(answer) && !["ood", "skip"].includes(answer.label);
  }

  isOthers(item) {
    return item.finished && !this.answerOf(item);
  }

  get canUndo() {
    return this.#undoable.length > 0;
  }

  async claim(start, count = 1) {
    this.progress = await this.#send("claim", { page: PAGE, start, count });
    this.held = this.progress.ids;
    return this.progress;
  }

  // Returns whether all of them are free for this page.
  async hold(ids) {
    this.progress = await this.#send("hold", { page: PAGE, ids });
    this.held = ids.filter((id) => !this.progress.lost.includes(id));
    return !this.progress.lost.length;
  }

  release() {
    request("hold", { ...this.#signature, page: PAGE, ids: [] }, { keepalive: true }).catch(() => {});
  }

  // A `file` is the mask of the one answer. Returns what the server has to say of it.
  async save(answers, file) {
    const before = answers.map(({ id }) => ({ id, label: "", ...this.byId.get(id).own }));
    const notes = await this.#store(answers, file);
    this.#undoable.push(before);
    for (const { id } of answers) this.ticked.delete(id);
    return notes;
  }

  // Returns the items whose answers were taken back.
  async undo() {
    await this.#store(this.#undoable.at(-1));
    return this.#undoable.pop().map(({ id }) => this.byId.get(id)).filter(Boolean);
  }

  async #store(answers, file) {
    const sending = file ? this.#upload(answers[0], file) : answers.length === 1 ? this.#send("label", answers[0]) : this.#send("labels", { answers });
    const { items, notes = [] } = await sending.catch((error) => {
      throw Object.assign(error, { message: `Not saved. ${error.message}` });
    });
    for (const item of items) Object.assign(this.byId.get(item.id) ?? {}, item);
    return notes;
  }

  #upload(answer, file) {
    const form = new FormData();
    form.append("answer", JSON.stringify({ ...this.#signature, ...answer }));
    form.append("file", file);
    return ask("upload", form);
  }

  get #signature() {
    return { queue: this.queue, round: this.round, reader: this.reader };
  }

  #send(path, body) {
    return ask(path, { ...this.#signature, ...body });
  }
}
