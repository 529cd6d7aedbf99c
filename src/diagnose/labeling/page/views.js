// Draws the page from its state. Nothing here changes that state.
import { thumbnail } from "./api.js";
import { $, element } from "./dom.js";

const QUEUES = { batch: "Batch", disputes: "Disputes", doubted: "Doubted labels" };
const DONE = { batch: "labelled", disputes: "settled", doubted: "checked" };

export function describe(queue, answer) {
  if (!answer) return queue.queue === "batch" ? "no label" : `not ${DONE[queue.queue]}`;
  if (!queue.isUsable(answer)) return answer.label === "ood" ? "OOD" : "skipped";
  const text = ["multilabel", "segmentation"].includes(queue.task) ? answer.label.replaceAll("|", ", ") : answer.label;
  return answer.on_target ? text : `${text} (another site)`;
}

export function drawHeader(queue, switchTo) {
  const { items, progress } = queue;
  const own = items.filter((item) => queue.answerOf(item)).length;
  const done = items.length - (progress.unfinished ?? items.length);
  $("round").textContent = `Round ${progress.round ?? queue.round}`;
  $("reader").textContent = queue.reader;
  $("count").textContent = `${done} of ${items.length} ${DONE[queue.queue]}${queue.shared ? ` · you answered ${own}` : ""}`;
  Object.assign($("progress"), { max: items.length || 1, value: done });
  const counts = { ...queue.queues, [queue.queue]: progress.waiting ?? queue.queues[queue.queue] };
  const tabs = Object.entries(counts).map(([name, count]) => {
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

export function drawControls(queue, { view, item, onTarget, findings }, overlay) {
  const answer = view === "image" ? queue.answerOf(item) : null;
  document.body.dataset.view = view;
  [$("viewing").hidden, $("review").hidden, $("junk").hidden] = ["image", "review", "junk"].map((name) => name !== view);
  $("undo").disabled = !queue.canUndo;
  $("show-junk").hidden = queue.queue !== "batch";
  $("site").ariaPressed = !onTarget;
  const isUnsaved = !onTarget && !queue.isUsable(answer);
  $("site").lastChild.textContent = onTarget ? "From this site" : `From another site${isUnsaved ? ": now give its class" : ""}`;
  for (const control of document.querySelectorAll("#classes button, #others button, #site, #note, #show-hint, #show-similar, #masks button")) {
    control.disabled = view !== "image";
  }
  for (const button of document.querySelectorAll("#classes button, #others button")) {
    button.ariaPressed = findings.has(button.value) || (button.value === answer?.label && !(queue.task === "multilabel" && queue.isUsable(answer)));
  }
  const ticked = queue.classes.filter((name) => findings.has(name)).length;
  const confirmations = {
    multilabel: ticked ? `Save ${ticked} finding${ticked > 1 ? "s" : ""}` : `Save as ${queue.no_finding}`,
    segmentation: overlay.mask ? `Accept: ${overlay.title}` : "No draft to accept",
  };
  $("confirm").hidden = !confirmations[queue.task];
  $("confirm").lastChild.textContent = confirmations[queue.task] ?? "";
  $("confirm").disabled = view !== "image" || (queue.task === "segmentation" && !overlay.mask);
  if (view === "image") {
    $("position").textContent = `${queue.unit === "series" ? "Series" : "Image"} ${item.number} · ${describe(queue, answer)}`;
  }
  if (view === "review") drawEnding(queue);
}

function drawEnding({ queue, items, progress, audited }) {
  const { unfinished, waiting, free, job } = progress;
  const endings = {
    batch: items.length ? "This batch is done and saved. Click an image to change its label." : "No batch is open.",
    disputes: items.length ? "All disputes are settled." : "There is no dispute to settle.",
    doubted: items.length ? "All doubted labels are checked." : audited ? "The last search left no label in doubt." : "The model has not yet looked for labels that it doubts.",
  };
  const others = waiting ? `Other readers have the last ${waiting} open.` : `Your part is done. ${unfinished} wait for other readers.`;
  $("finished-text").textContent = free ? `${free} wait for you.` : unfinished ? others : endings[queue];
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
    const caption = `${item.number} · ${describe(queue, answer)}${item.note ? " · note" : ""}`;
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
