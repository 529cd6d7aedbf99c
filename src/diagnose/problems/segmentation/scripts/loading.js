// Fetches masks from the server, and makes sure that they fit what is on screen.
import { request } from "../api.js";
import { showNotice } from "../dom.js";
import { recallUnsaved } from "../drawing/unsaved.js";
import { state } from "../panels/base.js";
import { words } from "../words.js";
import { Mask } from "./mask.js";

const AHEAD = 2; // the mask of the item that is opening, and of the next
const fetched = new Map();

const pathOf = (id, name) => `mask/${id}?${new URLSearchParams({ queue: state.queue.queue, mask: name })}`;
const fetchMask = async (path) => (await request(path)).arrayBuffer();
const areEqual = (one, other) => JSON.stringify(one) === JSON.stringify(other);

export function formOf(bytes) {
  const form = new FormData();
  form.append("file", new Blob([bytes]));
  return form;
}

export function fetchAhead(id, name) {
  const path = pathOf(id, name);
  if (!fetched.has(path)) fetched.set(path, fetchMask(path).catch(() => null));
  if (fetched.size > AHEAD) fetched.delete(fetched.keys().next().value);
}

// Returns a stored mask of an OpenItem, or an empty one for no `name`.
export async function loadMask(item, name) {
  const path = pathOf(item.id, name);
  const ahead = await fetched.get(path);
  fetched.delete(path);
  const early = ahead && Mask.unpack(ahead);
  if (early && fits(early, item)) return early;
  const mask = Mask.unpack(await fetchMask(path));
  if (fits(mask, item)) return mask;
  throw Object.assign(new Error(`This ${words.item} or the classes have changed.`), { stale: true });
}

// Returns the reader's unsaved mask on the slices and in the classes of `base`, or null if there is none.
export async function loadUnsaved(item, base) {
  const kept = await (await recallUnsaved(item.id))?.arrayBuffer();
  if (!kept) return null;
  const { grid, classes, class_list } = base.header;
  const mask = unpackedIfSound(kept);
  if (mask && Object.entries({ grid, classes, class_list }).every(([key, now]) => areEqual(mask.header[key], now))) {
    return Object.assign(mask, { header: base.header });
  }
  try {
    const response = await request(`drawing-today?key=${item.id}`, formOf(kept));
    showNotice(JSON.parse(response.headers.get("X-Notes")).join(" "), { lasting: true });
    return Mask.unpack(await response.arrayBuffer());
  } catch (error) {
    if (error.offline) throw error;
    const text = `Your unsaved strokes cannot be shown. ${error.message} They are kept until you draw here.`;
    showNotice(text, { lasting: true });
    return null;
  }
}

function unpackedIfSound(buffer) {
  try {
    return Mask.unpack(buffer);
  } catch {
    return null; // the server says what is wrong with it
  }
}

function fits({ header }, { stacks: [stack] }) {
  return header.item_version === stack.version && areEqual(header.classes, state.queue.classes);
}
