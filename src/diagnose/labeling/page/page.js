// Starts the page, says what each button and key does, and keeps in touch with the server.
import { askToRedo, askToUndo, changedAnswer, forImage, give, leaving, markJunk, switchSite } from "./answering.js";
import { signIn, signOut } from "./api.js";
import { $, showError, showNotice } from "./dom.js";
import { drawExplorer, showMap, showSimilar } from "./explore.js";
import { openGuide, toggleHint } from "./help.js";
import { showHunt } from "./hunt.js";
import { drawKeyButton, drawKeyParts, listenToPointer, toggleKeyPart } from "./key_parts.js";
import { listenToKeys } from "./keys.js";
import { advance, fetchQueue, leaveGrid, move, open, openAfterJob, openFromGrid, review, show, showJunk } from "./navigation.js";
import ProblemPanel from "./panel.js"; // the server takes it from the package of the project's problem
import { hasChange, notes, stage, state, steps } from "./state.js";
import { drawControls, drawHeader, drawReadout, drawReview } from "./views.js";
import { words } from "./words.js";

const SLICE_KEYS = ["+", "-", "=", "arrowup", "arrowdown", "pageup", "pagedown", "home", "end", " "]; // a grid scrolls
const BEAT_MS = 1000;
const BEATS_A_REPORT = 4;
const IDLE_MS = 10 * 60 * 1000; // a page that is untouched for so long lets its image go

const { panes, slices, windows } = stage;
let beats = 0, touchedAt = 0;

const switchTo = (name) => steps.queue(leaving(async () => open(await fetchQueue(name))));
const stepOnImage = (action) => () => forImage(() => steps.take(action));
const exploring = (action) => leaving(() => void action()); // the page does not wait for the dialog

// By the id of each button: its key, and what both do.
const TOOLS = {
  ood: ["o", (event) => give({ label: "ood" }, event)],
  skip: ["s", (event) => give({ label: "skip" }, event)],
  site: ["x", stepOnImage(switchSite)],
  undo: ["u", askToUndo],
  previous: ["arrowleft", () => steps.take(leaving(() => move(-1)))],
  following: ["arrowright", () => steps.take(leaving(() => move(1)))],
  reset: ["r", () => stage.reset()],
  invert: ["i", () => panes.viewer.invert()],
  "mark-key": ["k", () => forImage(toggleKeyPart)],
  "show-review": ["g", () => steps.take(state.view === "review" ? leaveGrid : leaving(review))],
  "show-junk": ["j", () => steps.take(state.view === "junk" ? leaveGrid : leaving(() => showJunk(state.item)))],
  "show-guide": ["h", () => openGuide().catch(showError)],
  "show-hint": ["m", stepOnImage(toggleHint)],
  "show-similar": ["f", stepOnImage(exploring(() => showSimilar(state.item.id)))],
  "show-map": ["l", () => steps.whenSettled(() => state.queue && steps.take(exploring(showMap)))],
};
const KEYS = {
  ...Object.fromEntries(Object.values(TOOLS)),
  backspace: askToUndo,
  redo: askToRedo,
  enter: () => ({ junk: () => steps.take(markJunk), image: () => state.panel.confirm(), review: goOn })[state.view](),
  n: () => $("note").focus(),
  b: () => panes.toggleEnlarged(),
  p: () => panes.activateNext(),
  v: () => windows.next(),
  arrowup: () => slices.step(-1),
  arrowdown: () => slices.step(1),
  pageup: () => slices.step(-10),
  pagedown: () => slices.step(10),
  home: () => slices.goTo(0),
  end: () => slices.goTo(Infinity),
  z: () => slices.nextPlane(),
  " ": () => slices.togglePlay(),
  "+": () => stage.zoomBy(1.25),
  "=": () => stage.zoomBy(1.25),
  "-": () => stage.zoomBy(0.8),
};
// The buttons that have no key, and the step that each takes.
const STEPS = {
  next: () => openAfterJob("next", "Picking the next batch"),
  audit: () => openAfterJob("audit", "Looking for doubtful labels"),
  "go-on": () => advance(state.queue.items[0]),
  retry: () => show(state.item),
  "mark-junk": markJunk,
  "more-junk": () => showJunk(state.queue.after(state.queue.byId.get(state.queue.held.at(-1)))),
  "leave-junk": leaveGrid,
};

// The page never goes on by itself, since a batch's last answer could then not be taken back.
function goOn() {
  if (!$("next").hidden) $("next").click();
}

function actionOf(key) {
  if (!state.queue || (state.view !== "image" && SLICE_KEYS.includes(key))) return null;
  return state.panel.keys[key] ?? KEYS[key];
}

function draw() {
  if (!state.queue) return;
  drawHeader(switchTo);
  drawControls();
  drawKeyParts();
  drawExplorer();
  $("show-hunt").hidden = !state.queue.classes.length;
}

// Throws what the reader is to be told of a step that has failed.
async function recover(error) {
  state.isOffline ||= Boolean(error.offline);
  if (error.stale && hasChange() && !error.unsaved) {
    Object.assign(error, { message: `The change to ${words.item} ${state.item.number} was not saved. ${error.message}`, unsaved: true });
  }
  if (error.stale) await open(await fetchQueue(state.queue.queue));
  throw error;
}

// The image must not change under a note that is being typed.
const isEngaged = () => steps.isBusy || document.activeElement === $("note");

// Keeps this page's images from other readers, and learns what has changed meanwhile.
async function beat() {
  const { queue } = state;
  beats += 1;
  if (!queue || performance.now() - touchedAt > IDLE_MS) return;
  const awaitsNext = !$("next").hidden && state.view === "review"; // to say as soon as that batch is ready
  const isDue = state.isOffline || awaitsNext || beats % BEATS_A_REPORT === 0;
  if (queue.progress.job || (isDue && !steps.isBusy)) await report(queue);
}

async function report(queue) {
  const isKept = await queue.hold(queue.held).catch((error) => {
    state.isOffline ||= Boolean(error.offline);
    if (isEngaged() || queue !== state.queue) return;
    if (error.stale) steps.queue(() => Promise.reject(error));
    else if ($("error").hidden) showError(error); // or it would hide that an answer was not saved
  });
  if (queue !== state.queue || isKept === undefined) return;
  if (state.isOffline) {
    $("error").hidden = true;
    showNotice("The server is back. If your last answer was not saved, give it again.", { lasting: true });
  }
  state.isOffline = false;
  notes.send();
  if (queue.isBehind && !isEngaged()) {
    await queue.refresh(queue.held).catch(() => {}); // the next report meets the same fault, and tells of it
    if (state.view === "review") drawReview(openFromGrid);
  }
  steps.draw();
  if (isEngaged()) return;
  if (!isKept) {
    showNotice("Another reader has taken over what you had open.");
    steps.take(() => (state.view === "junk" ? showJunk() : advance(state.item)));
  } else if (state.hasFailedToLoad) {
    steps.take(() => show(state.item));
  }
}

state.panel = new ProblemPanel();
Object.assign(steps, { recover, draw });
panes.onChange(drawReadout);
slices.onDraw = drawKeyButton;
listenToPointer();
for (const [id, [, action]] of Object.entries(TOOLS)) $(id).onclick = action;
for (const [id, action] of Object.entries(STEPS)) $(id).onclick = () => steps.take(action);
$("show-hunt").onclick = () => showHunt().catch(showError);
$("sign-out").onclick = () => (hasChange() ? steps.queue(leaving(signOut)) : signOut());
listenToKeys(actionOf);
addEventListener("pagehide", () => {
  panes.strokes.settle();
  state.queue?.close(hasChange() ? changedAnswer() : null);
});
for (const input of ["keydown", "pointerdown", "pointermove", "wheel"]) {
  addEventListener(input, () => (touchedAt = performance.now()), { passive: true, capture: true });
}
setInterval(() => steps.report(beat), BEAT_MS);
steps.queue(async () => {
  await signIn();
  await open(await fetchQueue("batch"));
  const { round, queues } = state.queue;
  if (!round && !Object.values(queues).some(Boolean)) await STEPS.next(); // a new project has nothing else to show
});
