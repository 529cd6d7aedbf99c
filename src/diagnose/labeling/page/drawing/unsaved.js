// Keeps what a reader has drawn and not saved, by reader, queue and item. It is never an answer.
// The server has it, so it is there in any browser and on any port. Until it gets there, the outbox has it.
import { request } from "../api.js";
import { showError } from "../dom.js";
import { state } from "../state.js";
import { outbox } from "./outbox.js";

const QUIET_MS = 300; // strokes in quick succession are sent as one
const RETRY_MS = 3000;
const NOTHING = new Uint8Array();

const waiting = new Map(); // the records that the server lacks, by key
let sending = Promise.resolve();
let timer = null;
let leftovers = null;

function addressOf(id) {
  const { workspace, reader, queue } = state.queue;
  return { key: JSON.stringify([workspace, reader, queue, id]), workspace, reader, queue, id };
}

// Call it after each edit. `content` is text or a Uint8Array: the same that `give` would take as the `drawing`.
export function keepUnsaved(id, content) {
  const record = { ...addressOf(id), content };
  waiting.set(record.key, record);
  outbox.put(record).catch(showError);
  if (content.length) state.queue.unsaved.set(id, true);
  else state.queue.unsaved.delete(id);
  sendIn(QUIET_MS);
}

// For when the reader has undone it all. A drawing that is saved is dropped without this.
export const dropUnsaved = (id) => keepUnsaved(id, NOTHING);

// Returns what was kept as a Blob, or null.
export async function recallUnsaved(id) {
  await (leftovers ??= takeUpLeftovers().catch(showError));
  const { key, queue } = addressOf(id);
  const unsent = waiting.get(key);
  const blob = unsent ? new Blob([unsent.content]) : await (await request(`unsaved/${id}?queue=${queue}`)).blob();
  if (!blob.size) return null;
  state.queue.unsaved.set(id, true);
  return blob;
}

// Brings the server up to date. An answer waits for this, or an older state could arrive after it.
export function sendUnsaved() {
  sending = sending.catch(() => {}).then(async () => {
    for (const record of [...waiting.values()]) await send(record);
  });
  return sending;
}

async function send(record) {
  const { key, workspace, reader, queue, id, content } = record;
  const form = new FormData();
  form.append("about", JSON.stringify({ workspace, reader, queue, id }));
  form.append("file", new Blob([content]));
  await request("unsaved", form);
  if (waiting.get(key) !== record) return; // the reader has drawn on
  waiting.delete(key);
  outbox.delete(key).catch(showError);
}

function sendIn(milliseconds) {
  clearTimeout(timer);
  timer = setTimeout(() => sendUnsaved().catch(tryAgain), milliseconds);
}

function tryAgain(error) {
  if (!error.offline) showError(error); // the page says by itself that the server is gone
  sendIn(RETRY_MS);
}

// What an earlier page could not send. Other projects and readers may have used this browser too.
async function takeUpLeftovers() {
  const { workspace, reader } = state.queue;
  for (const record of await outbox.all()) {
    const isOurs = record.workspace === workspace && record.reader === reader;
    if (isOurs && !waiting.has(record.key)) waiting.set(record.key, record);
  }
  sendIn(0);
}
