import { ask, request } from "./api.js";
import { words } from "./words.js";

const PAGE = sessionStorage.getItem("page") ?? String(crypto.getRandomValues(new BigUint64Array(1))[0]);
// Only a reload may find the name again: a duplicated tab must get one of its own.
sessionStorage.removeItem("page");
addEventListener("pagehide", () => sessionStorage.setItem("page", PAGE));

// A list of images as this reader has it: the batch, the disputes or the doubted labels.
export class Queue {
  held = []; // the ids that the server keeps from other readers
  progress = {};
  unsaved = new Map(); // what the reader has entered on images that have no answer yet. It is the panel's
  unsavedMarks = new Map(); // the key parts of such images
  undo = null; // the step that Undo would take back. The server keeps the history

  constructor(content) {
    this.update(content);
  }

  update(content) {
    // An image stays the same object, as the page may have it on screen.
    const items = content.items.map((item, index) => Object.assign(this.byId?.get(item.id) ?? {}, item, { number: index + 1 }));
    for (const id of content.drawn_on) this.unsaved.set(id, true);
    Object.assign(this, content, { items, byId: new Map(items.map((item) => [item.id, item])) });
  }

  // Keeps only the images `held`.
  async refresh(held = []) {
    const content = await ask(`batch?queue=${this.queue}`);
    const hasSameButtons = content.reader === this.reader && content.classes_digest === this.classes_digest;
    if (hasSameButtons && (content.round === this.round || this.queue !== "batch")) this.update(content);
    await this.hold(held); // which tells of an ended round, or of other classes
  }

  // Whether images have joined or left the list since it was fetched, or a decision has been given or overturned.
  get isBehind() {
    const { total, unfinished } = this.progress;
    return total !== this.items.length || (this.queue === "disputes" && unfinished !== this.items.filter((item) => !item.finished).length);
  }

  // The answer to show. Where readers share the work, that is never somebody else's.
  answerOf(item) {
    return (this.shared ? item.own : item.label && item) || null;
  }

  // The item that follows. After the last comes the first.
  after(item) {
    return this.items[item.number % this.items.length];
  }

  isUsable(answer) {
    return Boolean(answer) && !["ood", "skip"].includes(answer.label);
  }

  isOthers(item) {
    return item.finished && !this.answerOf(item);
  }

  async claim(start, count = 1) {
    await this.#report("claim", { start, count });
    this.held = this.progress.ids;
    return this.progress;
  }

  // Returns whether all of them are free for this page.
  async hold(ids) {
    await this.#report("hold", { ids });
    this.held = ids.filter((id) => !this.progress.lost.includes(id));
    return !this.progress.lost.length;
  }

  // A `file` is the one answer itself, such as a mask: an "upload", or a "drawing" of the panel's. Returns what the
  // server has to say of it.
  async save(answers, file, route = "upload") {
    const reply = await this.#sendAnswers(answers, file, route).catch((error) => {
      throw Object.assign(error, { message: `Not saved. ${error.message}`, unsaved: true });
    });
    // OOD and skip take no marks. They wait, in case the answer is corrected.
    const waiting = answers.filter((answer) => !this.isUsable(answer)).map(({ id }) => [id, this.marksOn(id)]);
    this.#store(reply);
    for (const { id } of answers) this.unsavedMarks.delete(id);
    for (const [id, marks] of waiting) this.unsavedMarks.set(id, marks);
    const numberOf = (id) => this.byId.get(id).number;
    return [
      ...(reply.notes ?? []),
      ...reply.reopened.map((id) => `A settler had decided otherwise on ${words.item} ${numberOf(id)}, so its dispute is open again.`),
      ...reply.overruled.map((id) => `A settler has decided otherwise on ${words.item} ${numberOf(id)}, and that label stands.`),
    ];
  }

  // For a page that is being closed: saves a last answer, if there is one, and lets its images go.
  close(answer) {
    const send = (path, body) => request(path, { ...this.#signature, ...body }, { keepalive: true }).catch(() => {});
    if (answer) send("label", answer);
    send("hold", { page: PAGE, ids: [] });
  }

  // Takes back the step that `undo` names. Returns the ids of the answers, which may be of another queue.
  async takeBack() {
    const { step, where } = this.undo;
    const reply = await this.#send("undo", { step });
    const items = where === this.queue ? reply.items : [];
    // Where the answer goes altogether, its marks wait for the next.
    for (const { id, own } of items) {
      if (this.isUsable(own)) this.unsavedMarks.delete(id);
      else this.unsavedMarks.set(id, this.marksOn(id));
    }
    this.#store({ ...reply, items });
    return reply.items.map(({ id }) => id);
  }

  // The key parts of an image: those that wait for an answer, or else the reader's saved ones.
  marksOn(id) {
    return this.unsavedMarks.get(id) ?? this.byId.get(id)?.own?.key_parts ?? [];
  }

  #store({ items, undo }) {
    this.undo = undo;
    for (const item of items) {
      Object.assign(this.byId.get(item.id) ?? {}, item);
      this.unsaved.delete(item.id);
    }
  }

  async #report(path, body) {
    const progress = await this.#send(path, { page: PAGE, ...body });
    Object.assign(this, { progress, undo: progress.undo, queues: progress.queues });
  }

  #sendAnswers(answers, file, route) {
    const [answer] = answers;
    if (answers.length > 1) return this.#send("labels", { answers });
    if (!file) return this.#send("label", answer);
    const form = new FormData();
    form.append("answer", JSON.stringify({ ...this.#signature, ...answer }));
    form.append("file", file);
    return ask(route, form);
  }

  get #signature() {
    return { queue: this.queue, round: this.round, reader: this.reader, classes_digest: this.classes_digest };
  }

  #send(path, body) {
    return ask(path, { ...this.#signature, ...body });
  }
}
