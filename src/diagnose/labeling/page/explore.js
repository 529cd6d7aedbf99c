// The dialog in which a reader searches the pool, by examples or on its map, and acts on what is found.
import { ask, thumbnail } from "./api.js";
import { $, chosenIn, counted, element } from "./dom.js";
import { drawFilter, whenFilterChanges } from "./filter.js";
import { isSecondTap } from "./keys.js";
import { open } from "./navigation.js";
import { PoolMap } from "./poolmap.js";
import { state, steps } from "./state.js";
import { capitalised, countedItems, words } from "./words.js";

const MOST_EXAMPLES = 24;

let map = null;
let pointsById = new Map();
let work = null; // the controller of what the dialog waits for
let lookAgain = null; // what has filled the dialog

const say = (text) => ($("found-text").textContent = text);
const chosen = () => chosenIn("found");

$("found-all").onclick = () => work || start(chooseAll);
$("found-more").onclick = () => work || start(() => search(chosen().slice(0, MOST_EXAMPLES)));
$("found-junk").onclick = () => work || start(markJunk);
$("found-batch").onclick = () => work || start(offer);
$("found-undo").onclick = (event) => isSecondTap(event, "undo") || work || start(undoMarks);
whenFilterChanges(() => $("explore").open && start(lookAgain));

export const showSimilar = (id) => openDialog(`${capitalised(words.items)} like this one`, () => search([id]));
export const showMap = () => openDialog("Map of the pool", layOutMap);

export function drawExplorer() {
  drawFilter();
  const count = chosen().length, listed = $("found").children.length, isBusy = Boolean(work);
  $("explore").ariaBusy = isBusy;
  $("found-all").textContent = count && count === listed ? "Choose none" : "Choose all";
  $("found-junk").textContent = `Mark ${count} as not for this task`;
  $("found-batch").textContent = `Label ${count} as a batch`;
  for (const id of ["found-more", "found-junk", "found-batch"]) $(id).disabled = isBusy || !count;
  $("found-all").disabled = isBusy || !listed;
  // It is the page's one Undo, for as long as the latest step is of marks.
  const { undo } = state.queue;
  const areMarks = undo?.where === "marks";
  $("found-undo").textContent = areMarks ? `Undo ${counted(undo.count, "mark")}` : "Undo marks";
  $("found-undo").disabled = isBusy || !areMarks;
}

function openDialog(title, action) {
  map = null;
  $("explore-title").textContent = title;
  $("map").hidden = $("examples").hidden = true;
  $("found").replaceChildren();
  $("explore").showModal();
  return start(action);
}

async function start(action) {
  work?.abort();
  work = new AbortController();
  const { signal } = work;
  drawExplorer();
  await action().catch((error) => signal.aborted || say(error.message));
  if (!signal.aborted) work = null;
  drawExplorer();
}

// Returns the reply, or throws if the dialog has started other work meanwhile.
async function ifStillWanted(asking) {
  const { signal } = work;
  const reply = await asking;
  signal.throwIfAborted();
  return reply;
}

async function layOutMap() {
  lookAgain = layOutMap;
  $("found").replaceChildren();
  say("Laying out the map. The first time, this takes a little while.");
  const { points, covered } = await ifStillWanted(ask("map", {}));
  pointsById = new Map(points.map((point) => [point.id, point]));
  $("map").hidden = false;
  const onCircle = (circled) => work || listCircled(circled);
  map = new PoolMap($("map"), points, { classes: state.queue.classes, pictureOf: ({ id }) => thumbnail(id, "", true), onCircle });
  const help = "Drag to circle a cluster. Scroll to zoom, and Shift-drag to move. Orange is only unlike the usable labels so far, and may be usable too.";
  say(`${help} ${covered}`.trim());
}

async function search(ids) {
  lookAgain = map ? layOutMap : () => search(ids);
  say("Searching…");
  $("found").replaceChildren();
  $("examples").firstChild.replaceChildren(...ids.map((id) => thumbnail(id, `The ${words.item} that was searched by`, true)));
  $("examples").lastChild.textContent = ids.length > 1 ? `Like these ${ids.length}` : "Like this one";
  $("examples").hidden = false;
  const { ids: similar, covered } = await ifStillWanted(ask("similar", { ids }));
  list(similar, false);
  const found = similar.length ? "The most alike of each other patient come first. Click those that you want." : `No unlabelled ${words.item} is left.`;
  say(`${found} ${covered}`.trim());
}

async function offer() {
  const ids = chosen(), { reader, progress } = state.queue;
  const question = `Open round ${progress.round + 1} with ${countedItems(ids.length, "chosen ")}? It ends round ${progress.round} for every reader, and cannot be undone. ${capitalised(words.items)} that still wait there come along.`;
  if (!confirm(question)) return;
  say("Making the batch…");
  const round = await ask("offer", { reader, ids });
  $("explore").close();
  steps.queue(() => open(round));
}

function listCircled(circled) {
  const ids = circled.filter((point) => !point.label).map((point) => point.id);
  const labelled = circled.length - ids.length;
  $("examples").hidden = true;
  list(ids, true);
  say(`${ids.length} circled${labelled ? `, and ${labelled} labelled` : ""}. Look at each, and click any that does not belong.`);
}

function list(ids, isChosen) {
  const toggle = ({ currentTarget: tile }) => {
    tile.ariaPressed = tile.ariaPressed !== "true";
    drawExplorer();
  };
  const tileOf = (id, index) => element("button", { value: id, ariaPressed: isChosen, onclick: toggle }, thumbnail(id, `Found ${words.item} ${index + 1}`));
  $("found").replaceChildren(...ids.map(tileOf));
  drawExplorer();
}

async function chooseAll() {
  const isAll = chosen().length === $("found").children.length;
  for (const tile of $("found").children) tile.ariaPressed = !isAll;
}

async function markJunk() {
  const asked = chosen();
  const ids = await changeMarks({ ids: asked }, "ood");
  for (const tile of $("found").querySelectorAll("[aria-pressed=true]")) tile.remove();
  const others = asked.length - ids.length;
  say(`Marked ${ids.length} as not for this task.${others ? ` ${others} had an answer or a batch by now.` : ""}`);
}

async function undoMarks() {
  const ids = await changeMarks({ undo: true }, null);
  $("examples").hidden = true;
  list(ids, true);
  say(ids.length ? `Took back ${counted(ids.length, "mark")}.` : "You have no mark to take back.");
}

// Returns the images that have changed. On the map, they get that label.
async function changeMarks(body, label) {
  const asking = ask("junk", { reader: state.queue.reader, ...body });
  const holding = steps.queue(() => asking.then(() => state.queue.hold(state.queue.held), () => {})); // to learn what Undo is now
  const { ids } = await ifStillWanted(holding.then(() => asking));
  for (const id of ids) Object.assign(pointsById.get(id) ?? {}, { label });
  map?.release();
  return ids;
}
