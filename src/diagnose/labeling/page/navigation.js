// Takes the reader from image to image, and to the grids.
import { ask, pauseThumbnails, remember } from "./api.js";
import { $, showNotice } from "./dom.js";
import { hideHint } from "./help.js";
import { prepareKeyParts } from "./key_parts.js";
import { Queue } from "./queue.js";
import { notes, stage, state, steps } from "./state.js";
import { OpenItem } from "./viewer/item.js";
import { drawJunk, drawOpinions, drawPanel, drawReview } from "./views.js";
import { useUnit, words } from "./words.js";

const SLICES_AHEAD = 4; // of the next item, to each side of its first
const JUNK_AT_ONCE = 24;
const QUICK_JOB_MS = 1000; // in which a batch that is ready has opened
const SEEN_MS = 250; // no image takes an answer before it has been on screen this long

let opening = new Map(); // the image on screen and the next, as they load

export const fetchQueue = (name) => ask(`batch?queue=${name}`);

// Takes up a queue, with its buttons and keys.
export function takeUp(content) {
  if (state.queue && content.reader !== state.queue.reader) {
    throw new Error(`The server now signs as ${content.reader}. Reload the page if that is you.`);
  }
  stage.panes.strokes.settle();
  state.queue = new Queue(content);
  opening.clear(); // an item may have changed too
  useUnit(content);
  $("sign-out").hidden = !remember(content.reader);
  drawPanel();
}

export async function open(content) {
  takeUp(content);
  await advance(state.queue.items[0]);
}

// To the first image from `start` on that is free for this reader.
export async function advance(start) {
  const { queue } = state;
  const { ids: [id], following } = await queue.claim(start?.id);
  if (id && !queue.byId.has(id)) queue.update(await fetchQueue(queue.queue));
  await (id ? show(queue.byId.get(id), following) : review());
}

// To the nearest image before or after that this reader has answered, or may answer.
export async function move(by) {
  const { queue, item, view } = state;
  const from = item ? item.number - 1 + (view === "image" ? by : 0) : 0;
  for (let index = from; queue.items[index]; index += by || 1) {
    if (!queue.isOthers(queue.items[index]) && (await tryToShow(queue.items[index]))) return;
  }
  if (view === "image") await hold(item);
}

// Returns whether the image was free for this reader.
export async function tryToShow(item) {
  const isFree = await hold(item);
  if (isFree) await show(item, state.queue.items[item.number]?.id);
  return isFree;
}

const hold = (item) => state.queue.hold(state.queue.answerOf(item) ? [] : [item.id]);

export async function show(item, followingId) {
  const { queue, panel } = state;
  const answer = queue.answerOf(item);
  Object.assign(state, { view: "image", item, opinions: [], onTarget: !queue.isUsable(answer) || answer.on_target });
  await panel.beforeImage();
  notes.show(item, queue.reader);
  hideHint();
  $("retry").hidden = true;
  const [loading, following] = openItems([item.id, followingId].filter(Boolean));
  await stage.show(null);
  drawOpinions();
  steps.draw();
  $("readout").textContent = "Loading…";
  try {
    // What was fetched ahead may have failed for a reason that has passed.
    const opened = await loading.catch(() => OpenItem.open(item.id));
    if (queue.queue !== "batch") state.opinions = (await ask(`opinions/${item.id}?queue=${queue.queue}`)).reads;
    drawOpinions();
    await Promise.all([prepareKeyParts(opened), panel.prepareImage(opened)]);
    await stage.show(opened);
    await panel.afterImage();
  } finally {
    state.hasFailedToLoad = !stage.item;
    $("retry").hidden = !state.hasFailedToLoad;
    if (state.hasFailedToLoad) $("readout").textContent = "";
  }
  following?.then((next) => next !== stage.item && next.stacks.forEach((stack) => stack.fetchAhead(SLICES_AHEAD)), () => {});
  if (queue.byId.has(followingId)) panel.fetchAhead(queue.byId.get(followingId));
  steps.draw();
  state.shownAt = performance.now();
  await new Promise((resolve) => setTimeout(resolve, SEEN_MS));
}

// Returns a promise of each item, and lets all others go.
function openItems(ids) {
  opening = new Map(ids.map((id) => [id, opening.get(id) ?? OpenItem.open(id)]));
  opening.forEach((loading, id) => loading.catch(() => opening.delete(id)));
  return opening.values();
}

async function leaveImage(view) {
  Object.assign(state, { view, hasFailedToLoad: false });
  hideHint();
  notes.show(null);
  await stage.show(null);
}

export async function review() {
  await state.queue.refresh();
  await leaveImage("review");
  state.item &&= state.queue.byId.get(state.item.id);
  drawReview(openFromGrid);
}

export function openFromGrid(item) {
  steps.take(async () => (await tryToShow(item)) || showNotice(`Another reader has that ${words.item}.`));
}

export function leaveGrid() {
  return state.item && state.queue.answerOf(state.item) ? move(0) : advance(state.item);
}

export async function showJunk(start) {
  const { queue } = state;
  if (queue.queue !== "batch") return;
  const { ids } = await queue.claim(start?.id, JUNK_AT_ONCE);
  if (!ids.length) return review();
  await leaveImage("junk");
  drawJunk(ids.map((id) => queue.byId.get(id)));
  $("more-junk").hidden = queue.progress.free <= ids.length;
}

// Starts long work on the server, and opens the queue that comes of it. The reports of page.js show how far it is.
export async function openAfterJob(path, title) {
  state.queue.progress.job = { title, step: "Starting", seconds: 0 };
  pauseThumbnails(QUICK_JOB_MS);
  steps.draw();
  try {
    await open(await ask(path, {}));
  } finally {
    state.queue.progress.job = null;
  }
}
