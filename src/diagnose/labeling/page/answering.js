// Gives answers, and takes them back.
import { chosenIn, showNotice } from "./dom.js";
import { sendUnsaved } from "./drawing/unsaved.js";
import { keyMarks } from "./key_parts.js";
import { isSecondTap, noteTap } from "./keys.js";
import { advance, fetchQueue, review, showJunk, takeUp, tryToShow } from "./navigation.js";
import { hasChange, stage, state, steps, TOO_SOON } from "./state.js";
import { describeStep } from "./views.js";
import { words } from "./words.js";

let lastUndo = { endedAt: -Infinity, isLarge: false };

// Saves an answer for the image on screen, and goes on. `event` is the click, if it was one. A `drawing` is text or
// a Uint8Array for the server's `PanelBackend.read_drawing`, which then says what the label is.
export function give({ label = "", on_target = state.onTarget, mask, drawing }, event) {
  if (state.view !== "image") return;
  if (steps.isBusy || isSecondTap(event, "answer")) return showNotice(TOO_SOON);
  showNotice("");
  const { strokes } = stage.panes;
  strokes.settle();
  strokes.isLocked = true; // until the next image: a stroke made now would not be in the answer
  const save = async () => {
    const { queue, item, panel } = state;
    if (!stage.item && label !== "skip") throw new Error(`This ${words.item} is not on screen, so it cannot be given a ${panel.answerName}.`);
    const seconds = stage.item ? (performance.now() - state.shownAt) / 1000 : null;
    const answer = { id: item.id, label, on_target, mask, seconds, key_parts: keyMarks() };
    const keepsDrawing = panel.history && !drawing && queue.unsaved.has(item.id);
    await sendUnsaved().catch(() => {}); // the answer meets the same fault, and tells of it
    const remarks = await queue.save([answer], drawing && new Blob([drawing]), "drawing");
    panel.revert();
    const yours = `Your ${panel.inputName} on ${words.item} ${item.number}`;
    if (keepsDrawing) remarks.push(`${yours} are kept, but are not in that answer.`);
    if (remarks.length) showNotice(remarks.join(" "), { lasting: true });
    await advance(queue.after(item));
  };
  steps.take(() => save().finally(() => (strokes.isLocked = false)));
}

// A key that comes while the image loads counts once that is on screen.
export function forImage(action) {
  if (state.view === "image") steps.whenSettled(() => state.view === "image" && action());
  else if (steps.isBusy) showNotice(TOO_SOON);
}

export const changedAnswer = () => ({ id: state.item.id, label: state.panel.changedLabel, on_target: state.onTarget, key_parts: keyMarks() });

// Makes a step that takes the reader from the image. A change to its saved answer is saved first.
export function leaving(action) {
  return async () => {
    const { queue, item, panel } = state;
    stage.panes.strokes.settle();
    if (hasChange()) {
      const remarks = await queue.save([changedAnswer()]);
      showNotice([`Saved the change to ${words.item} ${item.number}.`, ...remarks].join(" "));
    } else if (state.view === "image" && queue.unsaved.has(item.id)) {
      showNotice(`The ${panel.inputName} on ${words.item} ${item.number} are kept, but not saved. Go back there to save them.`);
    } else if (state.view === "image" && queue.unsavedMarks.get(item.id)?.length && !queue.answerOf(item)) {
      showNotice(`The key ${words.part}s of ${words.item} ${item.number} are saved once it has its ${panel.answerName}.`);
    }
    await action();
  };
}

// On an image that has an answer, the change is saved at once.
export async function switchSite() {
  const { queue, item } = state;
  if (state.view !== "image" || !queue.site_mode) return;
  const answer = queue.answerOf(item);
  if (queue.isUsable(answer)) {
    const remarks = await queue.save([{ id: item.id, label: answer.label, on_target: !state.onTarget }]);
    showNotice(remarks.join(" "), { lasting: true });
  }
  state.onTarget = !state.onTarget;
}

export async function markJunk() {
  const { queue } = state;
  const ids = chosenIn("junk-grid");
  if (!ids.length) return;
  await queue.save(ids.map((id) => ({ id, label: "ood" })));
  showNotice(`Marked ${ids.length} as not for this task.`);
  await (queue.progress.free > queue.held.length ? showJunk(queue.byId.get(queue.held[0])) : advance(queue.items[0]));
}

// The history of the drawing on screen, if the reader may change that now.
function editHistory() {
  const { strokes } = stage.panes;
  strokes.finish();
  return state.view === "image" && stage.item && !strokes.isLocked ? state.panel.history : null;
}

export const askToRedo = () => editHistory()?.redo();

// Edits of the drawing on screen are undone first, and only then answers.
// A quick second press goes back one more answer. It never takes back many at once, which the button had no time to name.
export function askToUndo(event) {
  if (editHistory()?.latest) {
    noteTap(event, "undo"); // a run of taps stops at the last edit
    return editHistory().undo();
  }
  if (isSecondTap(event, "undo")) return;
  const pressedAt = performance.now();
  steps.queue(async () => {
    if (hasChange()) return state.panel.revert();
    const step = state.queue.undo;
    if (!step) return showNotice("There is nothing to take back.");
    const isLarge = step.where === "marks" || step.count > 1;
    if (pressedAt < lastUndo.endedAt && (isLarge || lastUndo.isLarge)) return showNotice(TOO_SOON);
    await undo(step);
    lastUndo = { endedAt: performance.now(), isLarge };
  });
}

async function undo(step) {
  const description = describeStep(step);
  const ids = await state.queue.takeBack();
  showNotice(`Took back ${description}.`);
  if (!ids.length) return;
  if (step.where !== state.queue.queue || !state.queue.byId.has(ids[0])) takeUp(await fetchQueue(step.where));
  const item = state.queue.byId.get(ids[0]);
  if (ids.length > 1 && step.where === "batch") return showJunk(item);
  if (!item || !(await tryToShow(item))) await review();
}
