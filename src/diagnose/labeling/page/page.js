import { ask, remember, signIn, signOut } from "./api.js";
import { $, element, showError, showNotice } from "./dom.js";
import { Explorer, showReasons } from "./explore.js";
import { openGuide } from "./guide.js";
import { listenToKeys } from "./keys.js";
import { download, drawLegend, Overlay } from "./masks.js";
import { Notes } from "./notes.js";
import { Queue } from "./queue.js";
import { Slices } from "./slices.js";
import { Stack } from "./stack.js";
import { Viewer } from "./viewer.js";
import { chosenJunk, drawControls, drawHeader, drawJunk, drawOpinions, drawReview } from "./views.js";
import { Windows } from "./windows.js";

const CLASS_KEYS = "1234567890qwetypadfhjklcvbn";
const SLICE_KEYS = ["+", "-", "=", "arrowup", "arrowdown", "pageup", "pagedown", "home", "end", " "]; // a grid scrolls
const SKIPS = { batch: "Skip: cannot tell", disputes: "Cannot tell: leave the image out", doubted: "Cannot tell: keep the label" };
const SLICES_AHEAD = 4; // of the next item, to each side of its first
const JUNK_AT_ONCE = 24;
const SEEN_MS = 250; // no image takes an answer before it has been on screen this long
const DOUBLE_TAP_MS = 500;
const PULSE_MS = 1000;
const PULSES_A_REPORT = 4;
const IDLE_MS = 10 * 60 * 1000; // a page that is untouched for so long lets its image go

const viewer = new Viewer($("stage"), $("picture"), showView);
const windows = new Windows(viewer);
const slices = new Slices(viewer, showError);
const overlay = new Overlay(viewer, showError);
const notes = new Notes();
const explorer = new Explorer((round) => queueStep(() => open(round)));
const state = { view: "review", item: null, onTarget: true, findings: new Set() };
let queue, keys = {}, stacks = new Map(), opinions = [];
let steps = 0, lastStep = Promise.resolve(), reporting = Promise.resolve();
let shownAt = 0, tappedAt = -Infinity, touchedAt = 0, pulses = 0, isOffline = false, hasFailedToLoad = false;

// One step at a time: a key pressed before an image is on screen must not label it unseen.
function step(action) {
  if (!steps) queueStep(action);
}

// For what must not be dropped. It runs after the steps that are under way.
function queueStep(action) {
  steps += 1;
  document.body.ariaBusy = true;
  lastStep = Promise.all([lastStep, reporting]).then(async () => {
    $("error").hidden = true;
    isOffline = false;
    await action().catch(recover).catch(showError);
    if (queue) draw();
    document.body.ariaBusy = (steps -= 1) > 0;
  });
}

async function recover(error) {
  isOffline ||= Boolean(error.offline);
  if (error.stale) await open(await ask(`batch?queue=${queue.queue}`));
  throw error;
}

function draw() {
  drawHeader(queue, (name) => queueStep(async () => open(await ask(`batch?queue=${name}`))));
  drawControls(queue, state, overlay);
}

async function open(content) {
  if (queue && content.reader !== queue.reader) throw new Error(`The server now signs as ${content.reader}. Reload the page if that is you.`);
  queue = new Queue(content);
  $("sign-out").hidden = !remember(queue.reader);
  keys = { ...TOOL_KEYS };
  const button = ([key, label, text]) => {
    const isFinding = queue.task === "multilabel" && queue.classes.includes(label);
    const action = isFinding ? () => toggle(label) : (event) => give({ label, on_target: state.onTarget }, event);
    if (key) keys[key] = action;
    return element("button", { value: label, onclick: action }, element("kbd", { hidden: !key }, key?.toUpperCase() ?? ""), text);
  };
  const isOutlined = queue.task === "segmentation";
  const answers = isOutlined ? [["e", queue.no_finding, "Nothing to outline"]] : queue.classes.map((name, at) => [CLASS_KEYS[at], name, name]);
  $("classes").replaceChildren(...answers.map(button));
  $("masks").hidden = !isOutlined;
  if (isOutlined) Object.assign(keys, Object.fromEntries(Object.values(MASK_BUTTONS)));
  drawLegend(queue);
  $("others").replaceChildren(button(["o", "ood", "Not for this task (OOD)"]), button(["s", "skip", SKIPS[queue.queue]]));
  document.body.classList.toggle("many", answers.length > 6);
  for (const hint of document.querySelectorAll("kbd[data-key]")) hint.hidden = keys[hint.dataset.key] !== TOOL_KEYS[hint.dataset.key];
  $("site").hidden = !queue.site_mode;
  await advance(queue.items[0]);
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
  const saved = queue.task === "multilabel" && queue.isUsable(answer) ? answer.label.split("|") : [];
  state.findings = queue.ticked.get(item.id) ?? new Set(saved);
  await overlay.show(queue, item.id, "");
  notes.show(item, queue.reader);
  $("hint").hidden = $("reasons").hidden = $("retry").hidden = true;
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
    drawOpinions(queue, opinions, (read, event) => (read.mask ? step(() => showMask(read)) : give(read, event)));
    await slices.show(stack);
    windows.show();
    if (queue.task === "multilabel" && queue.queue === "doubted" && !answer && !state.findings.size) state.findings = new Set(opinions[0].label.split("|"));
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

function toggle(finding) {
  if (state.view !== "image" || steps) return;
  if (!state.findings.delete(finding)) state.findings.add(finding);
  queue.ticked.set(state.item.id, state.findings);
  draw();
}

function confirm(event) {
  if (state.view !== "image") return;
  if (queue.task === "multilabel") {
    const label = queue.classes.filter((name) => state.findings.has(name)).join("|") || queue.no_finding;
    give({ label, on_target: state.onTarget }, event);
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
  const isSecondTap = Boolean(event?.detail) && event.timeStamp - tappedAt < DOUBLE_TAP_MS;
  if (steps || isSecondTap) return showNotice("That came too soon after the last step, and was not taken.");
  if (event?.detail) tappedAt = event.timeStamp;
  showNotice("");
  step(async () => {
    if (!viewer.picture && label !== "skip") throw new Error("This image is not on screen, so it cannot be given a class.");
    await queue.save([{ id: state.item.id, label, on_target, mask, seconds: viewer.picture ? (performance.now() - shownAt) / 1000 : null }]);
    await advance(queue.items[state.item.number % queue.items.length]);
  });
}

// On an image that has a class, the change is saved at once.
async function switchSite() {
  if (state.view !== "image" || !queue.site_mode) return;
  const answer = queue.answerOf(state.item);
  if (queue.isUsable(answer)) await queue.save([{ id: state.item.id, label: answer.label, on_target: !state.onTarget }]);
  state.onTarget = !state.onTarget;
}

async function undo() {
  if (!queue.canUndo) return;
  showNotice("");
  const items = await queue.undo();
  if (items.length > 1) return showJunk(items[0]);
  if (!items.length || !(await tryToShow(items[0]))) await review();
}

async function leaveImage(view) {
  state.view = view;
  hasFailedToLoad = false;
  $("hint").hidden = $("reasons").hidden = true;
  notes.show(null);
  await slices.show(null);
}

async function review() {
  await queue.refresh();
  await leaveImage("review");
  state.item &&= queue.byId.get(state.item.id);
  drawReview(queue, (item) => step(async () => (await tryToShow(item)) || showNotice("Another reader has that image.")));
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

async function hint() {
  if (state.view !== "image") return;
  const { guess, confidence, p_id, reason, path } = await ask(`hint/${state.item.id}`);
  const percent = (value) => `${Math.round(100 * value)}%`;
  const opinion = guess ? `Guess: ${guess} (${percent(confidence)}), ${percent(p_id)} likely to be ID` : state.item.draft && p_id !== null ? `${percent(p_id)} likely to be ID` : "The model has no guess.";
  Object.assign($("hint"), { textContent: `${opinion}\nWhy picked: ${reason}\nFile: ${path}`, hidden: !$("hint").hidden });
  $("reasons").hidden = $("hint").hidden;
  if (!$("reasons").hidden) showReasons(state.item.id);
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
  if (!queue || (steps && !queue.progress.job) || !(isUrgent || isDue) || performance.now() - touchedAt > IDLE_MS) return;
  const asked = queue;
  // The image must not change under a note that is being typed.
  const isEngaged = () => steps > 0 || document.activeElement === $("note");
  const isKept = await queue.hold(queue.held).catch((error) => {
    isOffline ||= Boolean(error.offline);
    if (isEngaged() || asked !== queue) return;
    if (error.stale) queueStep(() => Promise.reject(error));
    else if ($("error").hidden) showError(error); // or it would hide that an answer was not saved
  });
  if (asked !== queue || isKept === undefined) return;
  if (isOffline) showError(new Error("The server is back. If your last answer was not saved, give it again."));
  isOffline = false;
  notes.send();
  draw();
  if (isEngaged()) return;
  if (!isKept) {
    showNotice("Another reader has taken over what you had open.");
    step(() => (state.view === "junk" ? showJunk() : advance(state.item)));
  } else if (hasFailedToLoad) {
    step(() => show(state.item));
  }
}

function showView() {
  windows.draw();
  overlay.follow();
  $("readout").textContent = `${viewer.picture.width} × ${viewer.picture.height} px · ${Math.round(100 * viewer.scale)}%`;
}

const leaveGrid = () => (state.item && queue.answerOf(state.item) ? move(0) : advance(state.item));
const BUTTONS = {
  undo: ["u", () => queueStep(undo)],
  "show-review": ["g", () => step(state.view === "review" ? leaveGrid : review)],
  "show-junk": ["j", () => step(state.view === "junk" ? leaveGrid : () => showJunk(state.item))],
  "show-guide": ["h", () => openGuide().catch(showError)],
  previous: ["arrowleft", () => step(() => move(-1))],
  following: ["arrowright", () => step(() => move(1))],
  reset: ["r", () => viewer.reset()],
  invert: ["i", () => viewer.invert()],
  "show-hint": ["m", () => step(hint)],
  "show-similar": ["f", () => state.view === "image" && !steps && explorer.showSimilar(queue, state.item.id)],
  "show-map": ["l", () => queue && !steps && explorer.showMap(queue)],
  site: ["x", () => step(switchSite)],
};
const onImage = (action) => () => state.view === "image" && !steps && action();
const MASK_BUTTONS = {
  "hide-mask": ["t", () => overlay.toggle()],
  upload: ["c", onImage(() => $("mask-file").click())],
  "get-image": ["", onImage(() => download(`image-file/${state.item.id}`).catch(showError))],
  "get-mask": ["d", onImage(() => download(`mask-file/${state.item.id}?${new URLSearchParams({ queue: queue.queue, mask: overlay.mask })}`).catch(showError))],
};
const TOOL_KEYS = {
  ...Object.fromEntries(Object.values(BUTTONS)),
  backspace: () => queueStep(undo),
  enter: () => (state.view === "junk" ? step(markJunk) : confirm()),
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
for (const [id, action] of Object.entries(STEPS)) $(id).onclick = () => step(action);
$("confirm").onclick = confirm;
$("mask-file").onchange = () => queueStep(upload);
$("sign-out").onclick = signOut;
listenToKeys((key) => (state.view !== "image" && SLICE_KEYS.includes(key) ? null : keys[key]));
for (const input of ["keydown", "pointerdown", "pointermove", "wheel"]) {
  addEventListener(input, () => (touchedAt = performance.now()), { passive: true, capture: true });
}
addEventListener("pagehide", () => queue?.release());
setInterval(() => (reporting = reporting.then(pulse)), PULSE_MS);
queueStep(async () => {
  await signIn();
  await open(await ask("batch"));
});
