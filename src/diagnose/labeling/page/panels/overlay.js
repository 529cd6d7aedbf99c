import { request } from "../api.js";
import { element, showError } from "../dom.js";

const KEPT = 200; // pictures of slices

// Lays one mask over the slice that is on screen.
export class Overlay {
  mask = "";
  #canvas = element("canvas", { id: "overlay", hidden: true });
  #caption = element("span", { id: "overlay-text" });
  #pictures = new Map();
  #wanted = null;
  #shown = null;

  constructor(viewer) {
    this.viewer = viewer;
    viewer.canvas.after(this.#canvas, this.#caption);
    viewer.onChange(() => this.#follow());
  }

  // Only a mask that the reader can see may be accepted.
  get isOnScreen() {
    return Boolean(this.mask) && this.#shown === this.#wanted && !this.#canvas.classList.contains("off");
  }

  async show(queueName, id, mask, title) {
    Object.assign(this, { queueName, id, mask: mask ?? "", title });
    this.#canvas.classList.remove("off");
    await this.#follow();
  }

  toggle() {
    this.#canvas.classList.toggle("off");
  }

  // After any change of the slice, the zoom or the position.
  async #follow() {
    const { picture, canvas } = this.viewer;
    this.#canvas.style.transform = canvas.style.transform;
    const place = picture && { mask: this.mask, queue: this.queueName, plane: picture.plane, slice: picture.slice };
    const wanted = this.mask && place ? `overlay/${this.id}?${new URLSearchParams(place)}` : null;
    if (wanted === this.#wanted) return this.loading;
    this.#wanted = wanted;
    this.#canvas.hidden = true; // another slice's mask must never pass for this one's
    this.#caption.textContent = "";
    if (wanted) await (this.loading = this.#load(wanted, picture));
  }

  async #load(wanted, picture) {
    if (this.#pictures.size > KEPT) this.#pictures.clear();
    try {
      if (!this.#pictures.has(wanted)) {
        const response = await request(wanted);
        const extent = JSON.parse(response.headers.get("X-Slices"));
        this.#pictures.set(wanted, { extent, bitmap: await createImageBitmap(await response.blob()) });
      }
    } catch (error) {
      return showError(error);
    }
    if (wanted !== this.#wanted) return;
    const { extent: [first, last], bitmap } = this.#pictures.get(wanted);
    Object.assign(this.#canvas, { width: bitmap.width, height: bitmap.height, hidden: false });
    this.#canvas.getContext("2d").drawImage(bitmap, 0, 0);
    const isStack = picture.planes.some(({ count }) => count > 1);
    this.#caption.textContent = this.title + (first === undefined ? ": empty" : isStack ? `: slices ${first + 1} to ${last + 1}` : "");
    this.#shown = wanted;
  }
}

// Returns the list of classes, each beside its colour.
export function legend(classes, colours) {
  return element("p", { id: "legend", className: "help" }, ...classes.map((name, index) => {
    const swatch = element("i", {});
    swatch.style.background = `rgb(${colours[index]})`;
    return element("span", {}, swatch, name);
  }));
}
