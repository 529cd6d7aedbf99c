import { showNotice } from "../dom.js";
import { Tool } from "../viewer/tool.js";
import { boxesAt, distance, gripAt, moved, resized, shorterSide, spanned } from "./geometry.js";

// In the screen's pixels, by the kind of pointer.
const REACH = { mouse: 7, pen: 10, touch: 22 }; // of a handle or a line
const WOBBLE = { mouse: 4, pen: 6, touch: 10 }; // a press that moves less is a tap
const THINNEST = 3; // of a box. A stroke along a line makes none

// By the edges that a press would grip.
const EDGES = ["left", "top", "right", "bottom"];
const CURSORS = {
  "": "move",
  left: "ew-resize", right: "ew-resize", top: "ns-resize", bottom: "ns-resize",
  "left top": "nwse-resize", "right bottom": "nwse-resize", "top right": "nesw-resize", "left bottom": "nesw-resize",
};

const inPixels = (sizes, point) => sizes[point.pointerType] ?? sizes.mouse;

// A drag draws a box, also over others. A tap selects one, and only a selected box is moved or resized by a drag.
export class BoxTool extends Tool {
  #drawing;
  #layer;
  #press = null; // its first point, the selected box, the edges that it grips, and whether it has become a drag
  #lastTap = null;
  #pointer = null; // where it hovers

  constructor(drawing, layer) {
    super();
    [this.#drawing, this.#layer] = [drawing, layer];
  }

  // The box that a click would select.
  get hovered() {
    return this.#pointer && !this.#drawing.isHidden ? this.#boxesAt(this.#pointer, this.#drawing.boxes)[0] : undefined;
  }

  hover(point) {
    this.#pointer = this.#drawing.isOpen && point?.pointerType !== "touch" ? point : null;
    if (this.#pointer) {
      const edges = this.#gripAt(point)?.map((edge) => EDGES[edge]);
      point.pane.element.style.cursor = edges ? CURSORS[edges.join(" ")] : "";
    }
    this.#layer.showPointer(this.#pointer, this.hovered);
  }

  // The boxes under a resting pointer have changed.
  hoverAgain() {
    this.hover(this.#pointer);
  }

  down(point) {
    if (!this.#drawing.isOpen) return;
    if (point.isEraser) return this.otherClick(point);
    this.#press = { from: point, box: this.#drawing.selected, grip: this.#gripAt(point), isDrag: false };
  }

  move(points) {
    const [press, point] = [this.#press, points.at(-1)];
    if (!press) return;
    if (!press.isDrag && distance(press.from, point) >= inPixels(WOBBLE, point)) {
      press.isDrag = true;
      this.#drawing.select(press.grip && press.box);
    }
    if (press.isDrag) this.#layer.showDragged(this.#dragged(point), press.grip && press.box);
  }

  up(point) {
    if (!this.#press) return;
    this.move([point]);
    const [{ from, box, grip, isDrag }, dragged] = [this.#press, this.#dragged(point)];
    this.cancel();
    if (!isDrag) this.#tap(from);
    else if (grip) this.#reshape(box, grip, dragged.corners);
    else if (shorterSide(dragged.corners, point) >= THINNEST) this.#drawing.add(dragged);
    this.hover(point);
  }

  cancel() {
    this.#press = null;
    this.#layer.showDragged(null);
  }

  // Deletes the box that a click would select.
  otherClick(point) {
    const [box] = this.#drawing.isHidden ? [] : this.#boxesAt(point, this.#drawing.boxes);
    if (!box) return;
    this.#drawing.remove(box);
    showNotice(`Deleted a box of ${box.name}. Undo brings it back.`);
  }

  #boxesAt(point, boxes) {
    return boxesAt(boxes, point, inPixels(REACH, point));
  }

  // With Alt, a drag draws even within the selected box.
  #gripAt(point) {
    const { selected } = this.#drawing;
    return selected && !point.altKey ? gripAt(selected.corners, point, inPixels(REACH, point)) : null;
  }

  #dragged(to) {
    const [{ from, box, grip }, { size, className }] = [this.#press, this.#drawing];
    if (!grip) return { name: className, corners: spanned(from, to, size) };
    if (!grip.length) return { ...box, corners: moved(box.corners, from, to, size) };
    return { ...box, corners: resized(box.corners, grip, from, to, size) };
  }

  #reshape(box, grip, corners) {
    const [left, top, right, bottom] = corners;
    if (String(corners) === String(box.corners) || left === right || top === bottom) return;
    this.#drawing.change(grip.length ? "the resizing" : "the move", { corners });
  }

  // Taps on one spot go through all boxes there, and then to none. In a dispute, a tap takes a box that is lacking.
  #tap(point) {
    const { boxes, selected, isHidden, differences: { lacking } } = this.#drawing;
    if (isHidden) return this.#drawing.select(null);
    const [likeliest] = this.#boxesAt(point, [...boxes, ...lacking.keys()]);
    if (lacking.has(likeliest)) return this.#drawing.add({ ...likeliest });
    const isAgain = selected && this.#lastTap && distance(this.#lastTap, point) <= inPixels(WOBBLE, point);
    const spot = isAgain ? this.#lastTap : point; // or a wobble could change their order
    const near = this.#boxesAt(spot, boxes);
    this.#lastTap = spot;
    this.#drawing.select(isAgain || near[0] === selected ? near[near.indexOf(selected) + 1] : near[0]);
  }
}
