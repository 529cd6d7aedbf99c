import { request } from "./api.js";
import { Slices } from "./slices.js";
import { Stack } from "./stack.js";
import { Viewer } from "./viewer.js";

const CLASS_KEYS = "1234567890qwetypadfhjklcvbn";
const REPEATING_KEYS = ["+", "-", "=", "arrowup", "arrowdown", "pageup", "pagedown"];
const SLICE_KEYS = [...REPEATING_KEYS, "home", "end", " "]; // in the grid they scroll, as anywhere
const OTHERS = [["o", "ood", "Not for this task (OOD)"], ["s", "skip", "Skip: cannot tell"]];
const SLICES_AHEAD = 4; // of the next item, to each side of its first
const $ = (id) => document.getElementById(id);
const viewer = new Viewer($("stage"), $("picture"), showView);
const slices = new Slices(viewer, showError);
const thumbnails = new Map();
let batch, index, reviewing, onTarget, keys, undone = [], stacks = new Map(), busy = false;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function showError(error) {
  Object.assign($("error"), { textContent: error.message, hidden: false });
}

// One step at a time: a key pressed before an image is on screen must not label it unseen.
async function step(action) {
  if (busy) return;
  document.body.ariaBusy = busy = true;
  $("error").hidden = true;
  try {
    await action();
  } catch (error) {
    showError(error);
  }
  document.body.ariaBusy = busy = false;
}

async function open(response) {
  batch = await response.json();
  undone = [];
  keys = { ...TOOL_KEYS };
  const button = ([key, label, text]) => {
    const action = () => step(() => answer(label));
    if (key) keys[key] = action;
    return element("button", { value: label, onclick: action }, element("kbd", { hidden: !key }, key?.toUpperCase()), text);
  };
  $("classes").replaceChildren(...batch.classes.map((name, at) => button([CLASS_KEYS[at], name, name])));
  $("others").replaceChildren(...OTHERS.map(button));
  $("site").hidden = !batch.site_mode;
  index = 0;
  await advance(0);
}

function advance(from) {
  const order = batch.items.map((_, offset) => (from + offset) % batch.items.length);
  const open = order.find((at) => !batch.items[at].label);
  return open === undefined ? review() : show(open);
}

async function show(at) {
  const item = batch.items[at];
  if (!item) return;
  [index, reviewing, onTarget] = [at, false, item.on_target || !batch.classes.includes(item.label)];
  $("hint").hidden = true;
  const near = batch.items.slice(at, at + 2).map(({ id }) => id);
  stacks = new Map(near.map((id) => [id, stacks.get(id) ?? Stack.open(id)]));
  stacks.forEach((loading, id) => loading.catch(() => stacks.delete(id)));
  const [loading, following] = stacks.values();
  await slices.show(null);
  draw();
  $("readout").textContent = "Loading…";
  await slices.show(await loading.finally(() => ($("readout").textContent = "")));
  following?.then((stack) => stack !== slices.stack && stack.fetchAhead(SLICES_AHEAD), () => {});
}

async function save(at, label, on_target) {
  const item = batch.items[at];
  await request("label", { id: item.id, label, on_target }).catch((error) => {
    throw new Error(`Not saved. ${error.message}`);
  });
  Object.assign(item, { label, on_target });
}

async function answer(label) {
  if (reviewing) return;
  if (!viewer.picture && label !== "skip") throw new Error("This image is not on screen, so it cannot be given a class. Move on and come back to try it again.");
  const before = [index, batch.items[index].label, Boolean(batch.items[index].on_target)];
  await save(index, label, onTarget);
  undone.push(before);
  await advance(index + 1);
}

async function undo() {
  if (!undone.length) return;
  await save(...undone.at(-1));
  await show(undone.pop()[0]);
}

function review() {
  reviewing = true;
  slices.show(null);
  $("hint").hidden = true;
  $("grid").replaceChildren(...batch.items.map((item, at) => {
    const image = element("img", { alt: `Image ${at + 1}` });
    if (!thumbnails.has(item.id)) {
      thumbnails.set(item.id, request(`thumbnail/${item.id}`).then((response) => response.blob()).then(URL.createObjectURL));
    }
    thumbnails.get(item.id).then((src) => (image.src = src), () => thumbnails.delete(item.id));
    const className = !item.label ? "open" : batch.classes.includes(item.label) ? "" : "other";
    return element("button", { className, onclick: () => step(() => show(at)) }, image, `${at + 1} · ${describe(item)}`);
  }));
  draw();
}

function describe({ label, on_target }) {
  if (!batch.classes.includes(label)) return { ood: "OOD", skip: "skipped" }[label] ?? "no label";
  return on_target ? label : `${label} (another site)`;
}

function draw() {
  const { items } = batch;
  const done = items.filter((item) => item.label).length;
  $("round").textContent = `Round ${batch.round}`;
  $("reader").textContent = batch.reader;
  $("count").textContent = `${done} of ${items.length} labelled`;
  Object.assign($("progress"), { max: items.length || 1, value: done });
  [$("viewing").hidden, $("review").hidden, $("finished").hidden] = [reviewing, !reviewing, done < items.length];
  $("finished-text").textContent = items.length ? "This batch is done and saved. Click an image to change its label." : "No batch is open.";
  $("undo").disabled = !undone.length;
  $("site").ariaPressed = !onTarget;
  $("site").lastChild.textContent = onTarget ? "From this site" : "From another site";
  for (const button of document.querySelectorAll("#classes button, #others button")) {
    button.disabled = reviewing;
    button.ariaPressed = !reviewing && button.value === items[index].label;
  }
  if (!reviewing) $("position").textContent = `${batch.unit === "series" ? "Series" : "Image"} ${index + 1} · ${describe(items[index])}`;
}

function showView() {
  for (const name of ["level", "width"]) {
    if (document.activeElement !== $(name)) $(name).value = Number(viewer[name].toPrecision(5));
  }
  $("readout").textContent = `${viewer.picture.width} × ${viewer.picture.height} px · ${Math.round(100 * viewer.scale)}%`;
}

async function hint() {
  if (reviewing) return;
  const { guess, confidence, p_id, reason, path } = await (await request(`hint/${batch.items[index].id}`)).json();
  const percent = (value) => `${Math.round(100 * value)}%`;
  const opinion = guess ? `Guess: ${guess} (${percent(confidence)}), ${percent(p_id)} likely to be ID` : "The model has no guess.";
  Object.assign($("hint"), { textContent: `${opinion}\nWhy picked: ${reason}\nFile: ${path}`, hidden: !$("hint").hidden });
}

async function nextBatch() {
  Object.assign($("next"), { disabled: true, textContent: "Training and picking…" });
  try {
    await open(await request("next", {}));
  } finally {
    Object.assign($("next"), { disabled: false, textContent: "Pick the next batch" });
  }
}

const TOOLS = {
  undo: ["u", () => step(undo)],
  "show-review": ["g", () => step(() => (reviewing ? show(index) : review()))],
  previous: ["arrowleft", () => step(() => show(reviewing ? index : index - 1))],
  following: ["arrowright", () => step(() => show(index + 1))],
  reset: ["r", () => viewer.reset()],
  invert: ["i", () => viewer.invert()],
  "show-hint": ["m", () => step(hint)],
  site: ["x", () => step(() => { onTarget = !onTarget || !batch.site_mode; draw(); })],
};
const TOOL_KEYS = {
  ...Object.fromEntries(Object.values(TOOLS)),
  backspace: () => step(undo),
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
for (const [id, [, action]] of Object.entries(TOOLS)) $(id).onclick = action;
$("next").onclick = () => step(nextBatch);
for (const field of [$("level"), $("width")]) {
  field.oninput = () => viewer.setWindow($("level").valueAsNumber, $("width").valueAsNumber);
  field.onkeydown = (event) => ["Enter", "Escape"].includes(event.key) && field.blur();
}
addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const command = event.ctrlKey || event.metaKey || event.altKey;
  const action = command ? key === "z" && keys?.u : keys?.[key];
  if (!action || event.target.matches("input[type=number]") || (reviewing && SLICE_KEYS.includes(key))) return;
  event.preventDefault();
  if (!event.repeat || REPEATING_KEYS.includes(key)) action();
});
step(async () => open(await request("batch")));
