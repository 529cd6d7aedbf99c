import { element, showError, showNotice, withCode } from "../dom.js";
import { History } from "../drawing/history.js";
import { stage, steps } from "../panels/base.js";
import { MaskTool } from "./addition.js";
import { isSamePlace } from "./brush.js";
import { UNJUDGED } from "./mask.js";
import { applyOutlines, askPatiently, fromRuns, gazeAt, toRuns } from "./prompting.js";
import { Readiness } from "./readiness.js";

const DRAG = { mouse: 5, pen: 8, touch: 12 }; // on the screen: a press that moves less is a click
const MOST_PROMPTS = 32; // of each kind, that the model is told of
const DOUBLE_CLICK_MS = 500;
const HINTS = {
  mouse: "Drag a box, or click to add. A right click or Alt-click takes away.",
  touch: "Drag a box around it, or tap on what is missing.",
  takingAway: "Click on what is too much. A box adds again.",
};

const svg = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
const isApart = (one, { x, y, scale, aspect, pointerType }) => Math.hypot(x - one.x, (y - one.y) * aspect) * scale > DRAG[pointerType];
const isClass = (value) => value > 0 && value !== UNJUDGED;

// The second half of a double click, which would change the outline again, or be said to do nothing.
function isRepeat(first, second) {
  const isAlike = first.adds === second.adds && first.value === second.value;
  const isSoon = second.point.timeStamp - first.point.timeStamp < DOUBLE_CLICK_MS;
  return isAlike && isSoon && isSamePlace(first.point.place, second.point.place) && !isApart(first.point, second.point);
}

// A box or a click gives an outline. Each is a job, which keeps its own slice and class while it waits its turn.
export class Clicks extends MaskTool {
  name = "Click";
  key = "q";
  isPrompt = true;
  history = new History(); // of the jobs that wait, so that Undo calls them off
  #takesAway = false;
  #press = null; // { from, to, isDrag }
  #lastClick = null; // { point, adds, value }
  #jobs = [];
  #waitsFor = "";
  #prompts = new WeakMap(); // for each undo step of its making, the boxes and the clicks that have led to it
  #readiness = new Readiness(this.editor, () => this.draw());
  #status = element("p", { id: "click-status", role: "status" });
  #sketch = svg("svg");
  #boxes = svg("polyline");
  #dots = svg("path");

  constructor(editor) {
    super(editor);
    this.#sketch.classList.add("sketch", "prompts");
    this.#sketch.setAttribute("preserveAspectRatio", "none");
    this.#sketch.append(this.#boxes, this.#dots);
    stage.panes.onChange(() => this.#drawSketch());
  }

  controls(panel) {
    const toggle = () => ((this.#takesAway = !this.#takesAway), this.draw());
    this.button = panel.button(null, "Clicks take away", toggle, { id: "take-away" });
    return [this.#status, this.button];
  }

  beforeImage() {
    if (this.#jobs.length) showNotice("Your last click was still waiting for its outline, and has been dropped.");
    this.#takesAway = false;
    this.#callOff();
  }

  afterImage() {
    this.#readiness.refresh();
  }

  down(point) {
    this.#press = { from: point, to: point, isDrag: false };
  }

  move(points) {
    const press = this.#press;
    if (!press) return;
    press.to = points.findLast(({ place }) => isSamePlace(place, press.from.place)) ?? press.to;
    press.isDrag ||= isApart(press.from, press.to);
    this.#drawSketch();
  }

  up() {
    const press = this.#press;
    this.#press = null;
    if (press?.isDrag) this.#addBox(press);
    else if (press) this.#addClick(press.from, !(this.#takesAway || press.from.altKey || !this.valueAt(press.from)));
    this.#drawSketch();
  }

  cancel() {
    this.#press = null;
    this.#drawSketch();
  }

  hover(point) {
    if (point) this.#readiness.pointAt(point.pane);
  }

  otherClick(point) {
    this.#addClick(point, false);
  }

  // An outline that has not been seen must not be saved, nor be left out unnoticed.
  confirm() {
    if (this.#jobs.length) showNotice("Your click is waiting for its outline. Look at that first, or undo the click.");
    return this.#jobs.length > 0;
  }

  escape() {
    this.#callOff();
    steps.draw();
  }

  draw() {
    const isChosen = this.editor.tool === this;
    const { waiting, loading, failure } = this.#readiness.reply;
    const reason = this.#waitsFor || waiting;
    const ofJobs = this.#jobs.length && reason ? `Your click waits. ${reason}…` : "";
    const ofModel = waiting && (isChosen || loading) ? `${waiting}…` : "";
    const text = ofJobs || ofModel || (isChosen ? this.#hint : "");
    if (this.#status.dataset.text !== text) this.#status.replaceChildren(...withCode(text));
    this.#status.dataset.text = text;
    this.#status.hidden = !text;
    Object.assign(this.button, { hidden: !isChosen || Boolean(failure), ariaPressed: this.#takesAway });
    this.#drawSketch();
  }

  get #hint() {
    const { failure } = this.#readiness.reply;
    if (failure) return `The other tools work. ${failure}`;
    if (this.#takesAway) return HINTS.takingAway;
    return matchMedia("(pointer: coarse)").matches ? HINTS.touch : HINTS.mouse;
  }

  #addBox({ from, to }) {
    const { mask, value } = this.editor;
    if (!mask) return;
    if (!value) return showNotice("Choose a class for the box to outline.");
    const { width, height } = mask.sizeOf(from.place);
    const [left, right] = [from.x, to.x].map((x) => Math.max(0, Math.min(width, x))).sort((one, other) => one - other);
    const [top, bottom] = [from.y, to.y].map((y) => Math.max(0, Math.min(height, y))).sort((one, other) => one - other);
    if (right - left < 1 || bottom - top < 1) return showNotice("That box holds nothing. Drag from one corner to the opposite one.");
    this.#takesAway = false;
    this.#add(from, { name: "the box", value, box: [left, top, right, bottom] });
  }

  #addClick(point, adds) {
    const { mask, value } = this.editor;
    if (!mask) return;
    const { width, height, start, down, across } = mask.sizeOf(point.place);
    const { x, y } = point;
    if (x < 0 || y < 0 || x >= width || y >= height) return;
    const [last, click] = [this.#lastClick, { point, adds, value }];
    this.#lastClick = click;
    if (last && isRepeat(last, click)) return;
    const under = mask.voxels[start + Math.floor(y) * down + Math.floor(x) * across];
    const meant = !adds && isClass(under) ? under : value;
    if (meant) this.#add(point, { name: "the click", value: meant, click: [x, y, adds] });
  }

  #add({ pane, place }, prompt) {
    const gaze = { ...gazeAt(pane, this.editor.mask), plane: place.plane, slice: place.slice };
    this.#jobs.push({ ...prompt, pane, place, gaze, isOff: false });
    this.history.add({ name: prompt.name, undo: () => this.escape(), redo: () => {} });
    if (this.#jobs.length === 1) this.#work(this.#jobs);
    this.#readiness.pointAt(pane);
    steps.draw();
  }

  async #work(jobs) {
    while (jobs === this.#jobs && jobs.length) {
      const [job] = jobs;
      await this.#do(job).catch((error) => job.isOff || showError(error));
      if (job.isOff) return;
      jobs.shift();
      this.#waitsFor = "";
      if (!jobs.length) this.history.clear();
      steps.draw();
    }
    if (this.#readiness.reply.waiting) this.#readiness.refresh();
  }

  async #do(job) {
    const { editor } = this;
    const { name, place, gaze, value } = job;
    const earlier = this.#prompts.get(editor.history.latest);
    const goesOn = earlier?.value === value && isSamePlace(earlier.place, place);
    const withNew = (kind, prompt) => [...(goesOn ? earlier[kind] : []), ...(prompt ? [prompt] : [])].slice(-MOST_PROMPTS);
    const [boxes, clicks] = [withNew("boxes", job.box), job.click ? withNew("clicks", job.click) : []];
    const sent = editor.mask.read(place);
    const onWait = (reason) => ((this.#waitsFor = reason), this.draw());
    const reply = await askPatiently("outline", { ...gaze, value, boxes, clicks, classes: toRuns(sent) }, job, onWait);
    if (!reply) return;
    const hasChanged = applyOutlines(editor, name, [{ place, sent, outlined: fromRuns(reply.classes, sent.length) }]);
    if (!hasChanged) return showNotice("That has changed nothing. Click on what is missing, or on what is too much.");
    this.#prompts.set(editor.history.latest, { place, value, boxes, clicks });
    if (!isSamePlace(job.pane.place, place)) showNotice(`The outline has come, on slice ${place.slice + 1}.`);
  }

  #callOff() {
    for (const job of this.#jobs) job.isOff = true;
    [this.#jobs, this.#press, this.#waitsFor] = [[], null, ""];
    this.history.clear();
  }

  // The box that is being dragged, and the prompts that wait on the slice that is shown.
  #drawSketch() {
    const { from, to, isDrag } = this.#press ?? {};
    const dragged = isDrag ? [{ ...from, box: [from.x, from.y, to.x, to.y] }] : [];
    const shown = [...this.#jobs, ...dragged].filter(({ pane, place }) => isSamePlace(pane.place, place));
    if (!shown.length || !this.editor.mask) return this.#sketch.remove();
    const { pane, place } = shown.at(-1);
    const { width, height } = this.editor.mask.sizeOf(place);
    const [left, top, right, bottom] = shown.findLast(({ box }) => box)?.box ?? [];
    const corners = left === undefined ? [] : [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]];
    this.#sketch.setAttribute("viewBox", `0 0 ${width} ${height}`);
    this.#boxes.setAttribute("points", corners.join(" "));
    this.#dots.setAttribute("d", shown.flatMap(({ click }) => (click ? `M${click[0]},${click[1]}h0` : [])).join(""));
    if (this.#sketch.parentNode !== pane.frame) pane.frame.append(this.#sketch);
  }
}
