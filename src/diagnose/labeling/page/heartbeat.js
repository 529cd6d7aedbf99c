// Keeps this page's images from other readers, and learns what has changed meanwhile.
import { $, showError, showNotice } from "./dom.js";
import { advance, openFromGrid, show, showJunk } from "./navigation.js";
import { notes, state, steps } from "./state.js";
import { drawReview } from "./views.js";

const BEAT_MS = 1000;
const BEATS_A_REPORT = 4;
const IDLE_MS = 10 * 60 * 1000; // a page that is untouched for so long lets its image go

let beats = 0, touchedAt = 0;

export function startHeartbeat() {
  for (const input of ["keydown", "pointerdown", "pointermove", "wheel"]) {
    addEventListener(input, () => (touchedAt = performance.now()), { passive: true, capture: true });
  }
  setInterval(() => steps.report(beat), BEAT_MS);
}

// The image must not change under a note that is being typed.
const isEngaged = () => steps.isBusy || document.activeElement === $("note");

async function beat() {
  const { queue } = state;
  beats += 1;
  if (!queue || performance.now() - touchedAt > IDLE_MS) return;
  const isDue = state.isOffline || beats % BEATS_A_REPORT === 0;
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
