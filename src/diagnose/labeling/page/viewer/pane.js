import { element } from "../dom.js";
import { Viewer } from "./viewer.js";

const SIDES = ["left", "right", "top", "bottom"];
const ERASER_END = 32; // among a pointer event's `buttons`

// One channel of one view on the stage: its picture, its name, and what is drawn over it.
export class Pane {
  channel = null; // one of an OpenItem's `channels`
  frame = element("div", { className: "frame" }); // lies exactly over the item's pixels
  enlarger = element("button", { className: "enlarge" }, element("span", {}));
  #lines = element("div", {});
  #title = element("span", { className: "title" });
  #missing = element("p", { className: "missing" });
  #letters = SIDES.map((side) => element("b", { className: side }));

  constructor() {
    const canvas = element("canvas", { className: "picture" });
    this.frame.append(this.#lines);
    this.element = element("div", { className: "pane" }, canvas, this.frame, ...this.#letters, this.#title, this.#missing, this.enlarger);
    this.viewer = new Viewer(this.element, canvas);
    this.viewer.onChange(() => this.#placeFrame());
  }

  get canvas() {
    return this.viewer.canvas;
  }

  get stack() {
    return this.channel?.stack;
  }

  get name() {
    return [this.channel?.viewName, this.channel?.name].filter(Boolean).join(" · ");
  }

  show(channel) {
    this.channel = channel;
    this.viewer.show(this.stack?.picture);
    this.frame.hidden = !this.stack;
    this.#missing.textContent = channel?.missing ? `${channel.name} is missing` : "";
  }

  // `marked` has the parts of each kind, which is also their class in the style sheet.
  draw(marked, hasOtherViews) {
    const { stack } = this;
    SIDES.forEach((side, index) => (this.#letters[index].textContent = stack?.plane.letters?.[side] ?? ""));
    // An earlier slice must not pass for the one that is still loading.
    this.canvas.classList.toggle("stale", Boolean(stack) && !stack.picture);
    const place = hasOtherViews && stack?.plane.count > 1 ? ` · ${stack.number + 1} of ${stack.plane.count}` : "";
    this.#title.textContent = this.name + place;
    const lines = [];
    for (const [kind, parts] of Object.entries(marked)) {
      const slices = stack ? parts.filter(({ view }) => view === this.channel.view).map(({ slice }) => slice) : [];
      const isAcross = stack?.plane.crossing;
      this.element.classList.toggle(kind, !isAcross && slices.includes(stack?.number));
      if (isAcross) lines.push(...slices.map((slice) => this.#line(kind, slice)));
    }
    this.#lines.replaceChildren(...lines);
  }

  // The plane and the slice that are on screen, or null while they load.
  get place() {
    const picture = this.stack?.picture;
    return picture && picture === this.viewer.picture ? { plane: picture.plane, slice: picture.slice } : null;
  }

  // A pointer's event as a tool is given it, or null while the slice loads. See tool.js.
  pointAt(event) {
    const { place, viewer } = this;
    if (!place) return null;
    const { x, y } = viewer.pixelAt(event);
    const { aspect, outline: [left, top] = [0, 0] } = viewer.picture;
    const { pointerType, timeStamp, shiftKey, altKey, ctrlKey, metaKey } = event;
    const where = { x: x - left, y: y - top, place, pane: this, scale: viewer.scale, aspect };
    const isEraser = Boolean(event.buttons & ERASER_END);
    return { ...where, isEraser, pointerType, timeStamp, shiftKey, altKey, ctrlKey, metaKey };
  }

  // In another plane than its own, the slice of its own that passes through this point of the screen.
  sliceAt({ clientX, clientY }) {
    const { plane: { crossing }, ownPlane: { count } } = this.stack;
    const box = this.canvas.getBoundingClientRect();
    const [across, down] = [(clientX - box.left) / box.width, (clientY - box.top) / box.height];
    if (!(Math.min(across, down) >= 0 && Math.max(across, down) < 1)) return undefined;
    const place = Math.floor((crossing.are_rows ? down : across) * count);
    return crossing.reversed ? count - 1 - place : place;
  }

  #line(kind, slice) {
    const { plane: { crossing }, ownPlane: { count } } = this.stack;
    const line = element("i", { className: `${kind} ${crossing.are_rows ? "row" : "column"}` });
    const share = (slice + 0.5) / count;
    line.style[crossing.are_rows ? "top" : "left"] = `${100 * (crossing.reversed ? 1 - share : share)}%`;
    return line;
  }

  // A tile comes in its surroundings, and its `outline` says where it lies in them.
  #placeFrame() {
    const { picture: { width, height, aspect, outline }, scale, x, y } = this.viewer;
    const [left, top, across, down] = outline ?? [0, 0, width, height];
    this.frame.classList.toggle("outlined", Boolean(outline));
    Object.assign(this.frame.style, {
      left: `calc(50% + ${x + (left - width / 2) * scale}px)`,
      top: `calc(50% + ${y + (top - height / 2) * scale * aspect}px)`,
      width: `${across * scale}px`,
      height: `${down * scale * aspect}px`,
    });
  }
}
