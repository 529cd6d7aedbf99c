import { element } from "../dom.js";
import { Addition, MaskTool } from "./addition.js";
import { strokeSpans } from "./shapes.js";

const SIZES = [1, 2, 3, 4, 6, 8, 11, 15, 20, 28, 40, 56, 80, 112, 160, 224, 320]; // across, in pixels of the own plane
const FIRST_SHARE = 1 / 40; // of the image's width, until the reader chooses a size

export const isSamePlace = (one, other) => one?.plane === other?.plane && one?.slice === other?.slice;

// The size of the brush and the eraser, and the ring that shows it.
export class BrushSize extends Addition {
  #slider = element("input", { id: "brush-size", type: "range", min: 0, max: SIZES.length - 1 });
  #text = element("span", { id: "brush-text" });
  #ring = element("div", { className: "ring" });
  #isChosen = sessionStorage.getItem("brush") !== null;
  #point = null;

  controls(panel) {
    this.#slider.value = sessionStorage.getItem("brush") ?? this.#slider.value;
    this.#slider.oninput = () => this.#step(0);
    this.#slider.onchange = () => this.#slider.blur();
    Object.assign(panel.keys, { "[": () => this.#step(-1), "]": () => this.#step(1) });
    return [element("label", { className: "wide" }, element("kbd", {}, "[ ]"), "Size", this.#slider, this.#text)];
  }

  beforeImage() {
    this.showAt(null);
  }

  afterImage() {
    const { shape, planes: [{ axes }] } = this.editor.mask;
    const fitting = SIZES.findIndex((size) => size >= Math.max(3, shape[axes[2]] * FIRST_SHARE));
    if (!this.#isChosen) this.#slider.value = fitting < 0 ? SIZES.length - 1 : fitting;
  }

  draw() {
    const { mask } = this.editor;
    const millimetres = mask?.header.grid.affine && Number((this.#size * this.#pixelWidth()).toPrecision(2));
    this.#text.textContent = `${this.#size} px${millimetres ? ` · ${millimetres} mm` : ""}`;
  }

  // In pixels of that plane, so that it is as many millimetres in each.
  radiusIn(plane) {
    return (this.#size / 2) * (this.#pixelWidth() / this.#pixelWidth(plane));
  }

  showAt(point) {
    const [ring, { mask }] = [this.#ring, this.editor];
    this.#point = mask && point;
    if (!this.#point) return ring.remove();
    const { x, y, place, pane, aspect } = point;
    const [{ width, height }, across] = [mask.sizeOf(place), 2 * this.radiusIn(place.plane)];
    if (ring.parentNode !== pane.frame) pane.frame.append(ring);
    // All in shares, so that it follows the zoom. Those of `translate` are of the ring's own size.
    ring.style.width = `${(100 * across) / width}%`;
    ring.style.height = `${(100 * across) / aspect / height}%`;
    ring.style.translate = `${100 * (x / across - 0.5)}% ${100 * ((y * aspect) / across - 0.5)}%`;
  }

  get #size() {
    return SIZES[this.#slider.value];
  }

  #pixelWidth(plane) {
    const { mask } = this.editor;
    return mask.spacing[(plane ? mask.planeOf(plane) : mask.planes[0]).axes[2]];
  }

  #step(by) {
    this.#slider.valueAsNumber += by;
    this.#isChosen = true;
    sessionStorage.setItem("brush", this.#slider.value);
    this.draw();
    this.showAt(this.#point);
  }
}

export class Brush extends MaskTool {
  name = "Brush";
  key = "a";
  #stroke = null;

  constructor(editor, size) {
    super(editor);
    this.size = size;
  }

  down(point) {
    if (!this.editor.mask) return;
    const value = this.valueAt(point);
    this.#stroke = { edit: this.editor.edit(value ? "the stroke" : "the erasing"), value, last: point };
    this.move([point]);
  }

  move(points) {
    const stroke = this.#stroke;
    if (!stroke) return;
    const [{ place, aspect }, path] = [points[0], [stroke.last, ...points]];
    if (!isSamePlace(place, stroke.last.place)) path[0] = points[0]; // the wheel may turn during a stroke
    const radius = this.size.radiusIn(place.plane);
    const spans = points.flatMap((point, index) => strokeSpans(path[index], point, radius, aspect));
    stroke.edit.paint(place, spans, stroke.value);
    stroke.last = points.at(-1);
    this.hover(stroke.last);
  }

  up(point) {
    this.move([point]);
    this.#stroke?.edit.finish();
    this.#stroke = null;
  }

  cancel() {
    this.#stroke?.edit.cancel();
    this.#stroke = null;
    this.hover(null);
  }

  hover(point) {
    this.size.showAt(point);
  }
}

export class Eraser extends Brush {
  name = "Eraser";
  key = "w";

  valueAt() {
    return 0;
  }
}
