// Draws the page from its state. Nothing here changes that state.
import { thumbnail } from "./api.js";
import { $, counted, element } from "./dom.js";

const QUEUES = { batch: "Batch", disputes: "Disputes", doubted: "Doubted labels" };
const DONE = { batch: "labelled", disputes: "settled", doubted: "checked" };

export function describe(queue, answer) {
  if (!answer) return queue.queue === "batch" ? "no label" : `not ${DONE[queue.queue]}`;
  if (!queue.isUsable(answer)) return answer.label === "ood" ? "OOD" : "skipped";
  const text = ["multilabel", "segmentation"].includes(queue.task) ? answer.label.replaceAll("|", ", ") : answer.label;
  return answer.on_target ? text : `${text} (another site)`;
}

// A step of the history, in words.
export function describeStep(queue, { where, count, id, label }) {
  if (where === "marks") return counted(count, "junk mark");
  if (count > 1) return `${count} answers`;
  const isMask = queue.task === "segmentation" && label !== queue.no_finding && queue.isUsable({ label });
  const answer = !label ? "the withdrawal" : isMask ? "the mask" : describe(queue, { label, on_target: true });
  const item = where === queue.queue && queue.byId.get(id);
  return item ? `${answer} on ${queue.unit} ${item.number}` : `${answer}, in ${QUEUES[where]}`;
}

export function drawHeader(queue, switchTo) {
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

export function drawControls(queue, { view, item, onTarget }, overlay, ticks) {
  const answer = view === "image" ? queue.answerOf(item) : null;
  document.body.dataset.view = view;
  [$("viewing").hidden, $("review").hidden, $("junk").hidden] = ["image", "review", "junk"].map((name) => name !== view);
  const isChanged = view === "image" && ticks.areChanged;
  const undone = isChanged ? "the unsaved ticks" : queue.undo && describeStep(queue, queue.undo);
  $("undo").title = $("undo").lastChild.textContent = undone ? `Undo ${undone}` : "Undo";
  $("undo").disabled = !undone;
  $("show-junk").hidden = queue.queue !== "batch";
  $("site").ariaPressed = !onTarget;
  const isUnsaved = !onTarget && !queue.isUsable(answer);
  $("site").lastChild.textContent = onTarget ? "From this site" : `From another site${isUnsaved ? ": now give its class" : ""}`;
  for (const control of document.querySelectorAll("#classes button, #others button, #site, #note, #show-hint, #show-similar, #masks button")) {
    control.disabled = view !== "image";
  }
  for (const button of document.querySelectorAll("#classes button, #others button")) {
    button.ariaPressed = ticks.has(button.value) || (button.value === answer?.label && !(queue.task === "multilabel" && queue.isUsable(answer)));
  }
  const confirmations = {
    multilabel: ticks.count ? `Save ${counted(ticks.count, "finding")}` : `Save as ${queue.no_finding}`,
    segmentation: overlay.mask ? `Accept: ${overlay.title}` : "No draft to accept",
  };
  $("confirm").hidden = !confirmations[queue.task];
  $("confirm").lastChild.textContent = confirmations[queue.task] ?? "";
  $("confirm").disabled = view !== "image" || (queue.task === "segmentation" && !overlay.mask);
  if (view === "image") {
    $("position").textContent = `${queue.unit === "series" ? "Series" : "Image"} ${item.number} · ${describe(queue, answer)}${isChanged ? " · changed, not saved yet" : ""}`;
  }
  if (view === "review") drawEnding(queue);
}

function drawEnding({ queue, items, progress, audited }) {
  const { unfinished, waiting, free, unsettled, job } = progress;
  const disputed = `All reads are saved, but the readers differ: ${counted(unsettled ?? 0, "image has", "images have")} no label until a settler decides under Disputes.`;
  const endings = {
    batch: unsettled ? disputed : items.length ? "This batch is done and saved. Click an image to change its label." : "No batch is open.",
    disputes: items.length ? "All disputes are settled." : "There is no dispute to settle.",
    doubted: items.length ? "All doubted labels are checked." : audited ? "The last search left no label in doubt." : "The model has not yet looked for labels that it doubts.",
  };
  const wait = (count) => counted(count ?? 0, "waits", "wait");
  const taken = waiting === 1 ? "Another reader has the last one open." : `Other readers have the last ${waiting} open.`;
  const others = waiting ? taken : `Your part is done. ${wait(unfinished)} for other readers.`;
  $("finished-text").textContent = free ? `${wait(free)} for you.` : unfinished ? others : endings[queue];
  $("go-on").hidden = !free;
  $("next").hidden = queue !== "batch" || unfinished > 0;
  $("audit").hidden = queue !== "doubted" || free > 0;
  $("next").disabled = $("audit").disabled = Boolean(job);
}

export function drawReview(queue, open) {
  const isShown = (item) => queue.answerOf(item) || !(queue.shared || item.finished);
  $("grid").replaceChildren(...queue.items.filter(isShown).map((item) => {
    const answer = queue.answerOf(item);
    const className = !answer ? "open" : queue.isUsable(answer) ? "" : "other";
    const caption = `${item.number} · ${describe(queue, answer)}${!answer && queue.ticked.get(item.id)?.size ? " · ticks not saved" : ""}${item.note ? " · note" : ""}`;
    return element("button", { className, onclick: () => open(item) }, thumbnail(item.id, `Image ${item.number}`), caption);
  }));
}

export function drawJunk(items) {
  const count = () => {
    $("mark-junk").lastChild.textContent = `Mark ${chosenJunk().length} as not for this task`;
    $("mark-junk").disabled = !chosenJunk().length;
  };
  $("junk-grid").replaceChildren(...items.map(({ id, number }) => {
    const image = thumbnail(id, `Image ${number}`);
    const tile = element("button", { value: id, ariaPressed: false }, image, String(number));
    tile.onclick = () => {
      if (image.naturalWidth) tile.ariaPressed = tile.ariaPressed !== "true"; // only what has been seen
      count();
    };
    return tile;
  }));
  count();
}

export function chosenJunk() {
  return [...$("junk-grid").querySelectorAll("[aria-pressed=true]")].map((tile) => tile.value);
}

// A dispute's reads side by side, or the label in doubt. Pressing one gives that answer, or shows its mask.
export function drawOpinions(queue, reads, agree) {
  $("opinions").hidden = !reads.length;
  $("opinions").replaceChildren(...reads.map((read) => element(
    "button",
    { onclick: (event) => agree(read, event), disabled: read.label === "skip" },
    read.reader ? element("small", {}, read.reader) : element("small", {}, element("kbd", {}, "Enter"), " Confirm the present label"),
    element("strong", {}, describe(queue, read)),
    element("small", { hidden: !read.note }, read.note),
  )));
}
