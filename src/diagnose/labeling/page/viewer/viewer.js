import { isLarge, putAsBitmap } from "./bitmaps.js";

// Shows one picture, with zoom, panning and a window over its full-depth values.
export class Viewer {
  #pointers = new Map(); // where each finger or pressed mouse was last
  #listeners = [];

  constructor(stage, canvas) {
    Object.assign(this, { stage, canvas, picture: null, dragsWindow: () => false });
    Object.assign(this, { onWheel: () => false, onDragWindow: () => {}, onMove: () => {}, leavesToTool: () => false });
    new ResizeObserver(() => this.place()).observe(stage);
    stage.addEventListener("contextmenu", (event) => event.preventDefault());
    // Or a quick stroke counts as a fling, and the next tap on a button only stops that.
    stage.addEventListener("touchmove", (event) => event.preventDefault(), { passive: false });
    stage.addEventListener("pointerdown", (event) => {
      if (event.target.closest("button")) return;
      stage.setPointerCapture(event.pointerId);
      if (!this.leavesToTool(event)) this.takePointer(event);
    });
    stage.addEventListener("pointermove", (event) => this.#move(event));
    for (const end of ["pointerup", "pointercancel"]) {
      stage.addEventListener(end, (event) => this.#pointers.delete(event.pointerId));
    }
    stage.addEventListener("wheel", (event) => {
      event.preventDefault();
      if (this.onWheel(event)) return;
      const { x, y } = this.#fromCentre(event);
      this.zoomBy(Math.exp(-Math.max(-100, Math.min(100, event.deltaY)) / 400), x, y);
    }, { passive: false });
  }

  // Calls `listener` after each change of the picture, its window, its zoom or its position.
  onChange(listener) {
    this.#listeners.push(listener);
  }

  get isDragged() {
    return this.#pointers.size > 0;
  }

  // From here on, this pointer pans, zooms or windows.
  takePointer(event) {
    this.#pointers.set(event.pointerId, this.#fromCentre(event));
  }

  dropPointers() {
    this.#pointers.clear();
  }

  // Where a point of the screen lies in the picture, in its pixels.
  pixelAt(event) {
    const { x, y } = this.#fromCentre(event);
    const { width, height, aspect } = this.picture;
    return { x: width / 2 + (x - this.x) / this.scale, y: height / 2 + (y - this.y) / (this.scale * aspect) };
  }

  // Another item, as it is stored.
  show(picture) {
    this.picture = picture;
    this.canvas.hidden = !picture;
    if (!picture) return this.#release();
    Object.assign(this, { zoom: 1, x: 0, y: 0, inverted: picture.inverted }, this.ownWindow);
    this.swap(picture);
  }

  // Another slice of the same item, in the same window and zoom.
  swap(picture) {
    this.picture = picture;
    const { width, height } = picture;
    if (this.frame?.width !== width || this.frame.height !== height) {
      this.#resize(width, height);
      this.frame = new ImageData(width, height);
      this.frame.data.fill(255);
    }
    this.setWindow(this.level, this.width);
    this.place();
  }

  // Takes the zoom and the position of another viewer.
  follow({ zoom, x, y }) {
    Object.assign(this, { zoom, x, y });
    this.place();
  }

  // The file's own window, in the numbers that its header or a PACS would give.
  get ownWindow() {
    const { low, high, step } = this.picture;
    return { level: (low + high + step) / 2, width: high - low + step };
  }

  invert() {
    this.inverted = !this.inverted;
    this.setWindow(this.level, this.width);
  }

  zoomBy(factor, x = 0, y = 0) {
    const zoom = Math.max(0.1, Math.min(64, this.zoom * factor));
    this.x = x - ((x - this.x) * zoom) / this.zoom;
    this.y = y - ((y - this.y) * zoom) / this.zoom;
    this.zoom = zoom;
    this.place();
    this.onMove();
  }

  #release() {
    this.frame = null;
    this.#resize(0, 0);
  }

  // A canvas keeps its kind of context for life, and a large picture needs another kind.
  #resize(width, height) {
    const old = this.canvas;
    if (isLarge(old) !== isLarge({ width, height })) old.replaceWith((this.canvas = old.cloneNode()));
    Object.assign(this.canvas, { width, height });
  }

  #fromCentre({ clientX, clientY }) {
    const box = this.stage.getBoundingClientRect();
    return { x: clientX - box.left - box.width / 2, y: clientY - box.top - box.height / 2 };
  }

  #move(event) {
    const from = this.#pointers.get(event.pointerId);
    if (!from || !this.picture) return;
    const to = this.#fromCentre(event);
    const other = [...this.#pointers.values()].find((place) => place !== from);
    this.#pointers.set(event.pointerId, to);
    const [right, down] = [to.x - from.x, to.y - from.y];
    if (other) {
      const apart = ({ x, y }) => Math.max(1, Math.hypot(x - other.x, y - other.y));
      this.#pan(right / 2, down / 2);
      this.zoomBy(apart(to) / apart(from), (to.x + other.x) / 2, (to.y + other.y) / 2);
    } else if (event.buttons & 2 || event.shiftKey || this.dragsWindow()) {
      this.setWindow(this.level + (down * this.width) / 300, this.width * Math.exp(right / 200));
      this.onDragWindow();
    } else {
      this.#pan(right, down);
    }
  }

  #pan(right, down) {
    this.x += right;
    this.y += down;
    this.place();
    this.onMove();
  }

  setWindow(level, width) {
    if (!this.picture || !Number.isFinite(level + width)) return;
    Object.assign(this, { level, width: Math.max(width, 1e-9) });
    const { values, step } = this.picture;
    const out = this.frame.data;
    const gain = (this.inverted ? -255 : 255) / Math.max(this.width - step, 1e-9);
    // DICOM's LINEAR function (PS3.3 C.11.2.1.2), which at a width of 1 leaves the threshold itself black.
    level += (this.width > step ? 0 : 1e-6) - step / 2;
    const colour = values.length > out.length / 4 ? 1 : 0;
    for (let from = 0, to = 0; to < out.length; from += 1 + 2 * colour, to += 4) {
      out[to] = 127.5 + (values[from] - level) * gain;
      out[to + 1] = 127.5 + (values[from + colour] - level) * gain;
      out[to + 2] = 127.5 + (values[from + 2 * colour] - level) * gain;
    }
    if (this.picture.sigmoid) {
      for (let from = 0, to = 0; to < out.length; from += 1, to += 4) {
        out.fill(127.5 * (1 + Math.tanh(((values[from] - level) * gain) / 127.5)), to, to + 3);
      }
    }
    if (isLarge(this.frame)) putAsBitmap(this.canvas, this.frame);
    else this.canvas.getContext("2d").putImageData(this.frame, 0, 0);
    for (const listener of this.#listeners) listener();
  }

  place() {
    if (!this.picture) return;
    const { clientWidth, clientHeight } = this.stage;
    const { width, height, aspect } = this.picture;
    this.scale = this.zoom * Math.min(clientWidth / width, clientHeight / (height * aspect));
    this.canvas.style.transform = `translate(-50%, -50%) translate(${this.x}px, ${this.y}px) scale(${this.scale}, ${this.scale * aspect})`;
    for (const listener of this.#listeners) listener();
  }
}
