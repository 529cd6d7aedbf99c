import { ask, remember, signIn, signOut } from "./api.js";
import { classKeys } from "./class-keys.js";
import { $, element, showError, showNotice } from "./dom.js";
import { Explorer } from "./explore.js";
import { openGuide } from "./guide.js";
import { hideHint, toggleHint } from "./hint.js";
import { isSecondTap, listenToKeys } from "./keys.js";
import { download, drawLegend, Overlay } from "./masks.js";
import { Notes } from "./notes.js";
import { Queue } from "./queue.js";
import { Slices } from "./slices.js";
import { Stack } from "./stack.js";
import { Steps, TOO_SOON } from "./steps.js";
import { Ticks } from "./ticks.js";
import { Viewer } from "./viewer.js";
import { chosenJunk, describeStep, drawControls, drawHeader, drawJunk, drawOpinions, drawReview } from "./views.js";
import { Windows } from "./windows.js";

const SLICE_KEYS = ["+", "-", "=", "arrowup", "arrowdown", "pageup", "pagedown", "home", "end", " "]; // a grid scrolls
const SKIPS = { batch: "Skip: cannot tell", disputes: "Cannot tell: leave the image out", doubted: "Cannot tell: keep the label" };
const SLICES_AHEAD = 4; // of the next item, to each side of its first
const JUNK_AT_ONCE = 24;
const SEEN_MS = 250; // no image takes an answer before it has been on screen this long
const PULSE_MS = 1000;
const PULSES_A_REPORT = 4;
const IDLE_MS = 10 * 60 * 1000; // a page that is untouched for so long lets its image go

const viewer = new Viewer($("stage"), $("picture"), showView);
const windows = new Windows(viewer);
const slices = new Slices(viewer, showError);
const overlay = new Overlay(viewer, showError);
const notes = new Notes();
const ticks = new Ticks();
const steps = new Steps({ begin: () => (isOffline = false), recover, draw });
const explorer = new Explorer({
  queue: () => queue,
  onBatch: (round) => steps.queue(() => open(round)),
  onMarks: (asking) => steps.queue(() => asking.then(() => queue.hold(queue.held), () => {})), // to learn what Undo is now
});
const state = { view: "review", item: null, onTarget: true };
let queue, keys = {}, stacks = new Map(), opinions = [];
let shownAt = 0, touchedAt = 0, pulses = 0, isOffline = false, hasFailedToLoad = false;
let lastUndo = { endedAt: -Infinity, isLarge: false };

async function recover(error) {
  isOffline ||= Boolean(error.offline);
  if (error.stale && hasChangedTicks() && !error.unsaved) {
    Object.assign(error, { message: `The change to image ${state.item.number} was not saved. ${error.message}`, unsaved: true });
  }
  if (error.stale) await open(await ask(`batch?queue=${queue.queue}`));
  throw error;
}

function draw() {
  if (!queue) return;
  drawHeader(queue, (name) => steps.queue(leaving(async () => open(await ask(`batch?queue=${name}`)))));
  drawControls(queue, state, overlay, ticks);
  explorer.draw();
}

async function open(content) {
  setUp(content);
  await advance(queue.items[0]);
}

// Takes up a queue, with its buttons and keys.
function setUp(content) {
  if (queue && content.reader !== queue.reader) throw new Error(`The server now signs as ${content.reader}. Reload the page if that is you.`);
  queue = new Queue(content);
  $("sign-out").hidden = !remember(queue.reader);
  keys = { ...TOOL_KEYS };
  const button = ([key, label, text]) => {
    const isFinding = queue.task === "multilabel" && queue.classes.includes(label);
    const action = isFinding ? () => forImage(() => toggle(label)) : (event) => give({ label, on_target: state.onTarget }, event);
    if (key) keys[key] = action;
    return element("button", { value: label, onclick: action }, element("kbd", { hidden: !key }, key?.toUpperCase() ?? ""), text);
  };
  const isOutlined = queue.task === "segmentation";
  const answers = isOutlined ? [["e", queue.no_finding, "Nothing to outline"]] : classKeys(queue.classes).map((key, at) => [key, queue.classes[at], queue.classes[at]]);
  $("classes").replaceChildren(...answers.map(button));
  $("masks").hidden = !isOutlined;
  if (isOutlined) Object.assign(keys, Object.fromEntries(Object.values(MASK_BUTTONS)));
  drawLegend(queue);
  $("others").replaceChildren(button(["o", "ood", "Not for this task (OOD)"]), button(["s", "skip", SKIPS[queue.queue]]));
  document.body.classList.toggle("many", answers.length > 6);
  for (const hint of document.querySelectorAll("kbd[data-key]")) hint.hidden = keys[hint.dataset.key] !== TOOL_KEYS[hint.dataset.key];
  $("site").hidden = !queue.site_mode;
}

// To the first image from `start` on that is free for this reader.
async function advance(start) {
  const { ids: [id], following } = await queue.claim(start?.id);
  if (id && !queue.byId.has(id)) queue.update(await ask(`batch?queue=${queue.queue}`));
  await (id ? show(queue.byId.get(id), following) : review());
}

// To the nearest image before or after that this reader has answered, or may answer.
async function move(by) {
  const from = state.item ? state.item.number - 1 + (state.view === "image" ? by : 0) : 0;
  for (let at = from; queue.items[at]; at += by || 1) {
    if (!queue.isOthers(queue.items[at]) && (await tryToShow(queue.items[at]))) return;
  }
  if (state.view === "image") await queue.hold(queue.answerOf(state.item) ? [] : [state.item.id]);
}

async function tryToShow(item) {
  const isFree = await queue.hold(queue.answerOf(item) ? [] : [item.id]);
  if (isFree) await show(item, queue.items[item.number]?.id);
  return isFree;
}

async function show(item, followingId) {
  const answer = queue.answerOf(item);
  Object.assign(state, { view: "image", item, onTarget: !queue.isUsable(answer) || answer.on_target });
  ticks.show(queue, item);
  await overlay.show(queue, item.id, "");
  notes.show(item, queue.reader);
  hideHint();
  $("retry").hidden = true;
  stacks = new Map([item.id, followingId].filter(Boolean).map((id) => [id, stacks.get(id) ?? Stack.open(id)]));
  stacks.forEach((loading, id) => loading.catch(() => stacks.delete(id)));
  const [loading, following] = stacks.values();
  await slices.show(null);
  drawOpinions(queue, (opinions = []));
  draw();
  $("readout").textContent = "Loading…";
  try {
    // What was fetched ahead may have failed for a reason that has passed.
    const stack = await loading.catch(() => Stack.open(item.id));
    if (queue.queue !== "batch") opinions = (await ask(`opinions/${item.id}?queue=${queue.queue}`)).reads;
    drawOpinions(queue, opinions, (read, event) => (read.mask ? steps.take(() => showMask(read)) : give(read, event)));
    await slices.show(stack);
    windows.show();
    if (queue.task === "multilabel" && queue.queue === "doubted" && !answer) ticks.startFrom(opinions[0].label);
    await showMask(answer?.mask ? answer : opinions.find(({ mask }) => mask));
  } finally {
    $("retry").hidden = !(hasFailedToLoad = !viewer.picture);
    if (hasFailedToLoad) $("readout").textContent = "";
  }
  following?.then((stack) => stack !== slices.stack && stack.fetchAhead(SLICES_AHEAD), () => {});
  shownAt = performance.now();
  await new Promise((resolve) => setTimeout(resolve, SEEN_MS));
}

// That of an answer, or else the model's.
function showMask(answer) {
  const title = !answer ? "the model's draft" : answer.reader ? `${answer.reader}'s mask` : "the saved mask";
  return overlay.show(queue, state.item.id, answer?.mask ?? state.item.draft, title);
}

// A key that comes while the image loads counts once that is on screen.
function forImage(action) {
  if (state.view === "image") steps.whenSettled(() => state.view === "image" && action());
  else if (steps.isBusy) showNotice(TOO_SOON);
}

function toggle(finding) {
  ticks.toggle(finding);
  draw();
}

const hasChangedTicks = () => state.view === "image" && ticks.areChanged;
const tickedAnswer = () => ({ id: state.item.id, label: ticks.label, on_target: state.onTarget });

// Makes a step that takes the reader from the image. A change to its saved findings is saved first.
function leaving(action) {
  return async () => {
    if (hasChangedTicks()) {
      const remarks = await queue.save([tickedAnswer()]);
      showNotice([`Saved the change to image ${state.item.number}.`, ...remarks].join(" "));
    } else if (state.view === "image" && queue.ticked.get(state.item.id)?.size) {
      showNotice(`The ticks on image ${state.item.number} are not saved. Enter saves them.`);
    }
    await action();
  };
}

function confirm(event) {
  if (state.view !== "image") return;
  if (queue.task === "multilabel") {
    give(tickedAnswer(), event);
  } else if (overlay.isOnScreen) {
    give({ label: "accept", mask: overlay.mask }, event);
  } else if (overlay.mask) {
    showNotice("The mask is not on screen, so it was not accepted.");
  } else if (queue.queue === "doubted" && opinions[0]) {
    give(opinions[0]);
  }
}

// It is saved at once. The image stays, so that the reader sees how the mask lies on it.
async function upload() {
  const [file] = $("mask-file").files;
  if (!file) return;
  const notes = await queue.save([{ id: state.item.id, label: "" }], file).finally(() => ($("mask-file").value = ""));
  await showMask(queue.answerOf(state.item));
  showNotice(["Saved. Enter goes on.", ...notes].join(" "));
}

function give({ label, on_target, mask }, event) {
  if (state.view !== "image") return;
  if (steps.isBusy || isSecondTap(event, "answer")) return showNotice(TOO_SOON);
  showNotice("");
  steps.take(async () => {
    if (!viewer.picture && label !== "skip") throw new Error("This image is not on screen, so it cannot be given a class.");
    const seconds = viewer.picture ? (performance.now() - shownAt) / 1000 : null;
    const remarks = await queue.save([{ id: state.item.id, label, on_target, mask, seconds }]);
    ticks.show(queue, state.item);
    if (remarks.length) showNotice(remarks.join(" "), { lasting: true });
    await advance(queue.items[state.item.number % queue.items.length]);
  });
}

// On an image that has a class, the change is saved at once.
async function switchSite() {
  if (state.view !== "image" || !queue.site_mode) return;
  const answer = queue.answerOf(state.item);
  if (queue.isUsable(answer)) {
    const remarks = await queue.save([{ id: state.item.id, label: answer.label, on_target: !state.onTarget }]);
    showNotice(remarks.join(" "), { lasting: true });
  }
  state.onTarget = !state.onTarget;
}

// A quick second press goes back one more answer. It never takes back many at once, which the button had no time to name.
function askToUndo(event) {
  if (isSecondTap(event, "undo")) return;
  const pressedAt = performance.now();
  steps.queue(async () => {
    if (hasChangedTicks()) return ticks.show(queue, state.item);
    if (!queue.undo) return showNotice("There is nothing to take back.");
    const isLarge = queue.undo.where === "marks" || queue.undo.count > 1;
    if (pressedAt < lastUndo.endedAt && (isLarge || lastUndo.isLarge)) return showNotice(TOO_SOON);
    await undo();
    lastUndo = { endedAt: performance.now(), isLarge };
  });
}

async function undo() {
  const { where } = queue.undo, named = describeStep(queue, queue.undo);
  const ids = await queue.takeBack();
  showNotice(`Took back ${named}.`);
  if (!ids.length) return;
  if (where !== queue.queue || !queue.byId.has(ids[0])) setUp(await ask(`batch?queue=${where}`));
  const item = queue.byId.get(ids[0]);
  if (ids.length > 1 && where === "batch") return showJunk(item);
  if (!item || !(await tryToShow(item))) await review();
}

async function leaveImage(view) {
  state.view = view;
  hasFailedToLoad = false;
  hideHint();
  notes.show(null);
  await slices.show(null);
}

async function review() {
  await queue.refresh();
  await leaveImage("review");
  state.item &&= queue.byId.get(state.item.id);
  drawReview(queue, openFromGrid);
}

function openFromGrid(item) {
  steps.take(async () => (await tryToShow(item)) || showNotice("Another reader has that image."));
}

async function showJunk(start) {
  if (queue.queue !== "batch") return;
  const { ids } = await queue.claim(start?.id, JUNK_AT_ONCE);
  if (!ids.length) return review();
  await leaveImage("junk");
  drawJunk(ids.map((id) => queue.byId.get(id)));
  $("more-junk").hidden = queue.progress.free <= ids.length;
}

async function markJunk() {
  const ids = chosenJunk();
  if (!ids.length) return;
  await queue.save(ids.map((id) => ({ id, label: "ood" })));
  showNotice(`Marked ${ids.length} as not for this task.`);
  await (queue.progress.free > queue.held.length ? showJunk(queue.byId.get(queue.held[0])) : advance(queue.items[0]));
}

// Long work on the server. `pulse` shows how far it is.
async function run(path, title) {
  queue.progress.job = { title, step: "Starting", seconds: 0 };
  draw();
  try {
    await open(await ask(path, {}));
  } finally {
    queue.progress.job = null;
  }
}

// Keeps this page's images from other readers, and learns what has changed meanwhile.
async function pulse() {
  const isUrgent = isOffline || queue?.progress.job;
  const isDue = (pulses += 1) % PULSES_A_REPORT === 0;
  if (!queue || (steps.isBusy && !queue.progress.job) || !(isUrgent || isDue) || performance.now() - touchedAt > IDLE_MS) return;
  const asked = queue;
  // The image must not change under a note that is being typed.
  const isEngaged = () => steps.isBusy || document.activeElement === $("note");
  const isKept = await queue.hold(queue.held).catch((error) => {
    isOffline ||= Boolean(error.offline);
    if (isEngaged() || asked !== queue) return;
    if (error.stale) steps.queue(() => Promise.reject(error));
    else if ($("error").hidden) showError(error); // or it would hide that an answer was not saved
  });
  if (asked !== queue || isKept === undefined) return;
  if (isOffline) {
    $("error").hidden = true;
    showNotice("The server is back. If your last answer was not saved, give it again.", { lasting: true });
  }
  isOffline = false;
  notes.send();
  if (queue.isBehind && !isEngaged()) {
    await queue.refresh(queue.held).catch(() => {}); // the next pulse meets the same fault, and tells of it
    if (state.view === "review") drawReview(queue, openFromGrid);
  }
  draw();
  if (isEngaged()) return;
  if (!isKept) {
    showNotice("Another reader has taken over what you had open.");
    steps.take(() => (state.view === "junk" ? showJunk() : advance(state.item)));
  } else if (hasFailedToLoad) {
    steps.take(() => show(state.item));
  }
}

function showView() {
  windows.draw();
  overlay.follow();
  $("readout").textContent = `${viewer.picture.width} × ${viewer.picture.height} px · ${Math.round(100 * viewer.scale)}%`;
}

const stepOnImage = (action) => () => forImage(() => steps.take(action));
const leaveGrid = () => (state.item && queue.answerOf(state.item) ? move(0) : advance(state.item));
const exploring = (action) => leaving(() => void action()); // the page does not wait for the dialog
const BUTTONS = {
  undo: ["u", askToUndo],
  "show-review": ["g", () => steps.take(state.view === "review" ? leaveGrid : leaving(review))],
  "show-junk": ["j", () => steps.take(state.view === "junk" ? leaveGrid : leaving(() => showJunk(state.item)))],
  "show-guide": ["h", () => openGuide().catch(showError)],
  previous: ["arrowleft", () => steps.take(leaving(() => move(-1)))],
  following: ["arrowright", () => steps.take(leaving(() => move(1)))],
  reset: ["r", () => viewer.reset()],
  invert: ["i", () => viewer.invert()],
  "show-hint": ["m", stepOnImage(() => toggleHint(state.item, (number) => slices.goToInOwnPlane(number)))],
  "show-similar": ["f", stepOnImage(exploring(() => explorer.showSimilar(state.item.id)))],
  "show-map": ["l", () => steps.whenSettled(() => queue && steps.take(exploring(() => explorer.showMap())))],
  site: ["x", stepOnImage(switchSite)],
};
const onImage = (action) => () => state.view === "image" && !steps.isBusy && action();
const MASK_BUTTONS = {
  "hide-mask": ["t", () => overlay.toggle()],
  upload: ["c", onImage(() => $("mask-file").click())],
  "get-image": ["", onImage(() => download(`image-file/${state.item.id}`).catch(showError))],
  "get-mask": ["d", onImage(() => download(`mask-file/${state.item.id}?${new URLSearchParams({ queue: queue.queue, mask: overlay.mask })}`).catch(showError))],
};
const TOOL_KEYS = {
  ...Object.fromEntries(Object.values(BUTTONS)),
  backspace: askToUndo,
  enter: () => (state.view === "junk" ? steps.take(markJunk) : confirm()),
  n: () => $("note").focus(),
  v: () => windows.next(),
  arrowup: () => slices.step(-1),
  arrowdown: () => slices.step(1),
  pageup: () => slices.step(-10),
  pagedown: () => slices.step(10),
  home: () => slices.goTo(0),
  end: () => slices.goTo(Infinity),
  z: () => slices.nextPlane(),
  " ": () => slices.togglePlay(),
  "+": () => viewer.zoomBy(1.25),
  "=": () => viewer.zoomBy(1.25),
  "-": () => viewer.zoomBy(0.8),
};
const STEPS = {
  next: () => run("next", "Picking the next batch"),
  audit: () => run("audit", "Looking for doubtful labels"),
  "go-on": () => advance(queue.items[0]),
  retry: () => show(state.item),
  "mark-junk": markJunk,
  "more-junk": () => showJunk(queue.items[queue.byId.get(queue.held.at(-1)).number % queue.items.length]),
  "leave-junk": leaveGrid,
};
for (const [id, [, action]] of Object.entries({ ...BUTTONS, ...MASK_BUTTONS })) $(id).onclick = action;
for (const [id, action] of Object.entries(STEPS)) $(id).onclick = () => steps.take(action);
$("confirm").onclick = confirm;
$("mask-file").onchange = () => steps.queue(upload);
$("sign-out").onclick = () => (hasChangedTicks() ? steps.queue(leaving(signOut)) : signOut());
listenToKeys((key) => (state.view !== "image" && SLICE_KEYS.includes(key) ? null : keys[key]));
for (const input of ["keydown", "pointerdown", "pointermove", "wheel"]) {
  addEventListener(input, () => (touchedAt = performance.now()), { passive: true, capture: true });
}
addEventListener("pagehide", () => {
  if (hasChangedTicks()) queue.saveAtOnce(tickedAnswer());
  queue?.release();
});
setInterval(() => steps.report(pulse), PULSE_MS);
steps.queue(async () => {
  await signIn();
  await open(await ask("batch"));
});
