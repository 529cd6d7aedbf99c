// Shows one picture, with zoom, panning and a window over its full-depth values.
export class Viewer {
  constructor(stage, canvas, onChange) {
    Object.assign(this, { stage, canvas, onChange, picture: null, onWheel: () => false });
    new ResizeObserver(() => this.place()).observe(stage);
    stage.addEventListener("contextmenu", (event) => event.preventDefault());
    stage.addEventListener("dblclick", () => this.reset());
    stage.addEventListener("pointerdown", (event) => stage.setPointerCapture(event.pointerId));
    stage.addEventListener("pointermove", (event) => this.drag(event));
    stage.addEventListener("wheel", (event) => {
      event.preventDefault();
      if (this.onWheel(event)) return;
      const box = stage.getBoundingClientRect();
      const [x, y] = [event.clientX - box.left - box.width / 2, event.clientY - box.top - box.height / 2];
      this.zoomBy(Math.exp(-Math.max(-100, Math.min(100, event.deltaY)) / 400), x, y);
    }, { passive: false });
  }

  show(picture) {
    this.picture = picture;
    this.canvas.hidden = !picture;
    if (!picture) return;
    this.#fitCanvas();
    this.reset();
  }

  // Another slice of the same item, in the same window and zoom.
  swap(picture) {
    this.picture = picture;
    this.#fitCanvas();
    this.setWindow(this.level, this.width);
    this.place();
  }

  #fitCanvas() {
    const { width, height } = this.picture;
    if (this.frame?.width === width && this.frame.height === height) return;
    Object.assign(this.canvas, { width, height });
    this.frame = new ImageData(width, height);
    this.frame.data.fill(255);
  }

  reset() {
    if (!this.picture) return;
    const { low, high, inverted } = this.picture;
    Object.assign(this, { zoom: 1, x: 0, y: 0, inverted });
    this.setWindow((low + high) / 2, high - low);
    this.place();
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
  }

  drag({ buttons, shiftKey, movementX, movementY }) {
    if (!buttons) return;
    if (buttons & 2 || shiftKey) {
      this.setWindow(this.level + (movementY * this.width) / 300, this.width * Math.exp(movementX / 200));
    } else {
      this.x += movementX;
      this.y += movementY;
      this.place();
    }
  }

  setWindow(level, width) {
    if (!this.picture || !Number.isFinite(level + width)) return;
    Object.assign(this, { level, width: Math.max(width, 1e-9) });
    const { values } = this.picture;
    const out = this.frame.data;
    const gain = (this.inverted ? -255 : 255) / this.width;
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
    this.canvas.getContext("2d").putImageData(this.frame, 0, 0);
    this.onChange();
  }

  place() {
    if (!this.picture) return;
    const { clientWidth, clientHeight } = this.stage;
    const { width, height, aspect } = this.picture;
    this.scale = this.zoom * Math.min(clientWidth / width, clientHeight / (height * aspect));
    this.canvas.style.transform = `translate(-50%, -50%) translate(${this.x}px, ${this.y}px) scale(${this.scale}, ${this.scale * aspect})`;
    this.onChange();
  }
}
