import { History } from "../drawing/history.js";
import { stage, steps } from "../panels/base.js";
import { MaskTool } from "./addition.js";
import { isSamePlace } from "./brush.js";
import { polygonSpans } from "./shapes.js";

const NEAR = { mouse: 6, pen: 10, touch: 18 }; // on the screen: a press this near a corner is on it

const svg = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);

function isNear(one, { x, y, scale, aspect, pointerType }) {
  return Math.hypot(x - one.x, (y - one.y) * aspect) * scale < NEAR[pointerType];
}

// A click adds a corner, and a drag adds its whole path. A polygon that is dragged in one go closes by itself.
export class Polygon extends MaskTool {
  name = "Polygon";
  key = "y";
  history = new History();
  #corners = [];
  #path = []; // of the press that is under way
  #isDrag = false;
  #pointer = null;
  #sketch = svg("svg");
  #line = svg("polyline");
  #dots = svg("path");

  constructor(editor) {
    super(editor);
    this.#sketch.classList.add("sketch");
    this.#sketch.setAttribute("preserveAspectRatio", "none");
    this.#sketch.append(this.#line, this.#dots);
    this.history.onChange(() => steps.draw());
    stage.panes.onChange(() => this.draw());
  }

  down(point) {
    const [first] = this.#corners;
    if (first && !isSamePlace(first.place, point.place)) this.settle();
    [this.#path, this.#isDrag] = [[point], false];
  }

  move(points) {
    const [pressed] = this.#path;
    if (!pressed) return;
    this.#path.push(...points.filter(({ place }) => isSamePlace(place, pressed.place)));
    this.#isDrag ||= points.some((point) => !isNear(pressed, point));
    this.draw();
  }

  up() {
    const [before, added] = [this.#corners, this.#isDrag ? this.#path : this.#path.slice(0, 1)];
    this.#path = [];
    if (!added.length) return;
    const isOn = (corner) => Boolean(corner) && isNear(corner, added.at(-1));
    if (!this.#isDrag && before.length > 2 && (isOn(before[0]) || isOn(before.at(-1)))) return this.settle();
    const after = [...before, ...added];
    this.#corners = after;
    if (this.#isDrag && (!before.length || isOn(before[0]))) return this.settle();
    this.history.add({ name: "the corner", undo: () => (this.#corners = before), redo: () => (this.#corners = after) });
  }

  cancel() {
    this.#path = [];
    this.draw();
  }

  hover(point) {
    this.#pointer = point;
    this.draw();
  }

  otherClick() {
    this.settle();
  }

  confirm() {
    const isOpen = this.#corners.length > 0;
    this.settle();
    return isOpen;
  }

  escape() {
    [this.#corners, this.#path] = [[], []];
    this.history.clear();
    steps.draw();
  }

  // Closes it. That also comes of leaving the tool or the image, so no corners are lost.
  settle() {
    const [corners, { mask }] = [this.#corners, this.editor];
    if (!corners.length) return;
    this.escape();
    if (!mask) return;
    const [{ place }] = corners;
    const edit = this.editor.edit("the polygon");
    edit.paint(place, polygonSpans(corners, mask.sizeOf(place).height), this.valueAt(corners[0]));
    edit.finish();
  }

  draw() {
    const points = [...this.#corners, ...this.#path];
    const [{ pane, place } = {}, { mask }] = [points[0], this.editor];
    if (!mask || !pane || !isSamePlace(pane.place, place)) return this.#sketch.remove();
    const { width, height } = mask.sizeOf(place);
    const isLed = !this.#path.length && isSamePlace(this.#pointer?.place, place);
    const dotted = this.#corners.length > 50 ? points.slice(0, 1) : this.#corners;
    this.#sketch.setAttribute("viewBox", `0 0 ${width} ${height}`);
    const line = isLed ? [...points, this.#pointer] : points;
    this.#line.setAttribute("points", line.map(({ x, y }) => `${x},${y}`).join(" "));
    this.#dots.setAttribute("d", dotted.map(({ x, y }) => `M${x},${y}h0`).join(""));
    if (this.#sketch.parentNode !== pane.frame) pane.frame.append(this.#sketch);
  }
}
