// Draws the page from its state. Nothing here changes that state.
import { preview, thumbnail } from "./api.js";
import { $, chosenIn, counted, element, percent } from "./dom.js";
import { hasChange, stage, state } from "./state.js";
import { countedItems, words } from "./words.js";

const QUEUES = { batch: "Batch", disputes: "Disputes", doubted: "Doubted labels" };
const DONE = { batch: "labelled", disputes: "settled", doubted: "checked" };
const SKIPS = { batch: "Skip: cannot tell", disputes: "Cannot tell: leave it out", doubted: "Cannot tell: keep the label" };

function describe(answer) {
  const { queue, panel } = state;
  if (!answer) return queue.queue === "batch" ? "no label" : `not ${DONE[queue.queue]}`;
  if (!queue.isUsable(answer)) return answer.label === "ood" ? "OOD" : "skipped";
  const text = panel.describe(answer.label);
  return answer.on_target ? text : `${text} (another site)`;
}

// A step of the history, in words.
export function describeStep({ where, count, id, label }) {
  const { queue, panel } = state;
  if (where === "marks") return counted(count, "junk mark");
  if (count > 1) return `${count} answers`;
  const answer = !label ? "the withdrawal" : queue.isUsable({ label }) ? panel.describeForUndo(label) : describe({ label });
  const item = where === queue.queue && queue.byId.get(id);
  return item ? `${answer} on ${words.item} ${item.number}` : `${answer}, in ${QUEUES[where]}`;
}

// Makes the controls that take an answer in this queue.
export function drawPanel() {
  const { queue, panel } = state;
  panel.keys = {};
  $("panel").replaceChildren(...panel.controls());
  for (const hint of document.querySelectorAll("kbd[data-key]")) hint.hidden = hint.dataset.key in panel.keys;
  $("others").hidden = false;
  $("skip").lastChild.textContent = SKIPS[queue.queue];
  $("site").hidden = !queue.site_mode;
  enableControls();
}

function enableControls() {
  for (const control of document.querySelectorAll("#panel button, #others button, #site, #note, #show-hint, #show-similar")) {
    control.disabled = state.view !== "image";
  }
  state.panel.draw();
}

export function drawHeader(switchTo) {
  const { queue } = state;
  const { items, progress } = queue;
  const own = items.filter((item) => queue.answerOf(item)).length;
  const { total = items.length, unfinished = total, unsettled = 0 } = progress;
  const done = total - unfinished - unsettled;
  $("round").textContent = `Round ${progress.round ?? queue.round}`;
  $("reader").textContent = queue.reader;
  $("count").textContent = `${done} of ${total} ${DONE[queue.queue]}${unsettled ? ` · ${unsettled} in dispute` : ""}${queue.shared ? ` · you answered ${own}` : ""}`;
  Object.assign($("progress"), { max: total || 1, value: done });
  const tabs = Object.entries(queue.queues).map(([name, count]) => {
    const tab = element("button", { ariaPressed: name === queue.queue, onclick: () => switchTo(name) }, QUEUES[name]);
    if (count) tab.append(element("b", {}, count));
    return tab;
  });
  // A button that is replaced between press and release loses its click.
  if (tabs.map((tab) => tab.outerHTML).join("") !== $("queues").innerHTML) $("queues").replaceChildren(...tabs);
  const { job } = progress;
  $("job").hidden = !job;
  if (job) $("job-text").textContent = `${job.title}: ${job.step} (${job.seconds} s)`;
}

export function drawControls() {
  const { queue, panel, view, item, onTarget } = state;
  const { answer } = panel;
  document.body.dataset.view = view;
  [$("viewing").hidden, $("review").hidden, $("junk").hidden] = ["image", "review", "junk"].map((name) => name !== view);
  const isChanged = hasChange();
  $("show-junk").hidden = queue.queue !== "batch";
  $("site").ariaPressed = !onTarget;
  const isUnsaved = !onTarget && !queue.isUsable(answer);
  $("site").lastChild.textContent = onTarget ? "From this site" : `From another site${isUnsaved ? `: now give its ${panel.answerName}` : ""}`;
  for (const button of $("others").children) button.ariaPressed = button.value === answer?.label;
  enableControls();
  drawUndo(isChanged);
  drawStrays();
  $("seen").hidden = !queue.seen || queue.queue !== "batch";
  if (queue.seen) $("seen").textContent = describeSeen(queue.seen, "The model that picked this batch");
  if (view === "image") {
    $("position").textContent = `${words.Item} ${item.number} · ${describe(answer)}${isChanged ? " · changed, not saved yet" : ""}`;
  }
  if (view === "review") drawEnding(queue);
}

function drawUndo(isChanged) {
  const { queue, panel, view } = state;
  const edit = view === "image" && panel.history?.latest?.name;
  const undone = edit || (isChanged ? `the unsaved ${panel.inputName}` : queue.undo && describeStep(queue.undo));
  $("undo").title = $("undo").lastChild.textContent = undone ? `Undo ${undone}` : "Undo";
  $("undo").disabled = !undone;
}

// Which answers a batch's model has seen. One that was trained while the reader worked lacks the last ones.
function describeSeen({ labels, unseen }, model) {
  if (!labels && !unseen) return `${model} has no answer to go by yet.`;
  const learnt = `${model} has learnt from ${counted(labels, "label")}`;
  if (!unseen) return `${learnt}, and has seen every answer before it.`;
  return `${learnt}. It has not seen the last ${unseen === 1 ? "answer" : `${unseen} answers`} before it, but later models will.`;
}

// A round may end under a drawing that was never saved.
function drawStrays() {
  const { queue, panel } = state;
  const count = queue.drawn_on.filter((id) => !queue.byId.has(id)).length;
  $("strays").hidden = !count;
  $("strays").textContent = `Your unsaved ${panel.inputName} on ${countedItems(count)} of an earlier list are kept. They are back when that comes up again.`;
}

export function drawReadout() {
  const { picture, scale } = stage.panes.viewer;
  if (!picture) return;
  const [, , width, height] = picture.outline ?? [0, 0, picture.width, picture.height];
  $("readout").textContent = `${width} × ${height} px · ${percent(scale)}`;
}

function drawEnding({ queue, items, progress, audited }) {
  const { unfinished, waiting, free, unsettled, job } = progress;
  const disputed = `All reads are saved, but the readers differ: ${countedItems(unsettled ?? 0)} ${unsettled === 1 ? "has" : "have"} no label until a settler decides under Disputes.`;
  const endings = {
    batch: unsettled ? disputed : items.length ? "This batch is done and saved. Click one to change its label." : "No batch is open.",
    disputes: items.length ? "All disputes are settled." : "There is no dispute to settle.",
    doubted: items.length ? "All doubted labels are checked." : audited ? "The last search left no label in doubt." : "The model has not yet looked for labels that it doubts.",
  };
  const wait = (count) => counted(count ?? 0, "waits", "wait");
  const taken = waiting === 1 ? "Another reader has the last one open." : `Other readers have the last ${waiting} open.`;
  const others = waiting ? taken : `Your part is done. ${wait(unfinished)} for other readers.`;
  $("finished-text").textContent = free ? `${wait(free)} for you.` : unfinished ? others : endings[queue];
  const unsaved = items.filter(({ id }) => state.queue.unsaved.has(id)).length;
  if (unsaved && !free) $("finished-text").append(` Your ${state.panel.inputName} on ${countedItems(unsaved)} are not saved.`);
  if (queue === "batch" && progress.ready) $("finished-text").append(` The next batch is ready. ${describeSeen(progress.ready, "Its model")}`);
  $("go-on").hidden = !free;
  $("next").hidden = queue !== "batch" || unfinished > 0;
  $("audit").hidden = queue !== "doubted" || free > 0;
  $("next").disabled = $("audit").disabled = Boolean(job);
}

export function drawReview(open) {
  const { queue, panel } = state;
  const isShown = (item) => queue.answerOf(item) || (!item.finished && (!queue.shared || queue.unsaved.has(item.id)));
  $("grid").replaceChildren(...queue.items.filter(isShown).map((item) => {
    const answer = queue.answerOf(item);
    const className = !answer ? "open" : queue.isUsable(answer) ? "" : "other";
    const isUnsaved = queue.unsaved.has(item.id);
    const marks = item.own?.key_parts?.length;
    const caption = [item.number, describe(answer), isUnsaved && `${panel.inputName} not saved`, marks && counted(marks, `key ${words.part}`), item.note && "note"].filter(Boolean);
    return element("button", { className, onclick: () => open(item) }, ...pictureOf(item, answer), caption.join(" · "));
  }));
  $("grid").classList.toggle("with-files", queue.items.some((item) => item.draft || item.mask));
}

// Where answers are files, the picture has the saved one drawn on it, or else the draft, and a badge says which.
function pictureOf(item, answer) {
  const { queue, panel } = state;
  const file = answer ? answer.mask : queue.queue === "batch" && item.draft;
  if (!file) return [panel.tile(item)];
  const [kind, text] = answer ? ["saved", "✓ Saved"] : ["draft", "Draft"];
  return [
    preview(item.id, { queue: queue.queue, file }, `${words.Item} ${item.number}`),
    element("b", { className: `badge ${kind}` }, text),
  ];
}

export function drawJunk(items) {
  const count = () => {
    $("mark-junk").lastChild.textContent = `Mark ${chosenIn("junk-grid").length} as not for this task`;
    $("mark-junk").disabled = !chosenIn("junk-grid").length;
  };
  $("junk-grid").replaceChildren(...items.map(({ id, number }) => {
    const image = thumbnail(id, `${words.Item} ${number}`);
    const tile = element("button", { value: id, ariaPressed: false }, image, String(number));
    tile.onclick = () => {
      if (image.naturalWidth) tile.ariaPressed = tile.ariaPressed !== "true"; // only what has been seen
      count();
    };
    return tile;
  }));
  count();
}

// A dispute's reads side by side, or the label in doubt.
export function drawOpinions() {
  const { opinions: reads, panel } = state;
  $("opinions").hidden = !reads.length;
  $("opinions").replaceChildren(...reads.map((read) => element(
    "button",
    { onclick: (event) => panel.choose(read, event), disabled: read.label === "skip" },
    read.reader ? element("small", {}, read.reader) : element("small", {}, element("kbd", {}, "Enter"), " Confirm the present label"),
    element("strong", {}, describe(read)),
    element("small", { hidden: !read.note }, read.note),
  )));
}
