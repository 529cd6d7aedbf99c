import { request } from "./api.js";
import { $, element } from "./dom.js";

const KEPT = 200; // pictures of slices

// Lays one mask over the slice that is on screen.
export class Overlay {
  mask = "";
  #pictures = new Map();
  #wanted = null;
  #shown = null;

  constructor(viewer, onError) {
    Object.assign(this, { viewer, onError });
  }

  // Only a mask that the reader can see may be accepted.
  get isOnScreen() {
    return Boolean(this.mask) && this.#shown === this.#wanted && !$("overlay").classList.contains("off");
  }

  async show(queue, id, mask, title) {
    Object.assign(this, { queue, id, mask: mask ?? "", title });
    $("overlay").classList.remove("off");
    await this.follow();
  }

  toggle() {
    $("overlay").classList.toggle("off");
  }

  // After any change of the slice, the zoom or the position.
  async follow() {
    const { picture, canvas } = this.viewer;
    $("overlay").style.transform = canvas.style.transform;
    const place = picture && { mask: this.mask, queue: this.queue?.queue, plane: picture.plane, slice: picture.slice };
    const wanted = this.mask && place ? `overlay/${this.id}?${new URLSearchParams(place)}` : null;
    if (wanted === this.#wanted) return this.loading;
    this.#wanted = wanted;
    $("overlay").hidden = true; // another slice's mask must never pass for this one's
    $("overlay-text").textContent = "";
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
      return this.onError(error);
    }
    if (wanted !== this.#wanted) return;
    const { extent: [first, last], bitmap } = this.#pictures.get(wanted);
    Object.assign($("overlay"), { width: bitmap.width, height: bitmap.height, hidden: false });
    $("overlay").getContext("2d").drawImage(bitmap, 0, 0);
    const isStack = picture.planes.some(({ count }) => count > 1);
    $("overlay-text").textContent = this.title + (first === undefined ? ": empty" : isStack ? `: slices ${first + 1} to ${last + 1}` : "");
    this.#shown = wanted;
  }
}

export async function download(path) {
  const response = await request(path);
  const [, name] = response.headers.get("Content-Disposition").match(/filename="(.+)"/);
  const href = URL.createObjectURL(await response.blob());
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function drawLegend({ classes, colours }) {
  $("legend").replaceChildren(...classes.map((name, at) => {
    const swatch = element("i", {});
    swatch.style.background = `rgb(${colours[at]})`;
    return element("span", {}, swatch, name);
  }));
}
