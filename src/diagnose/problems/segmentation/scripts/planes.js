import { $, element, showError } from "../dom.js";
import { stage, steps } from "../panels/base.js";
import { Pane } from "../viewer/pane.js";
import { Stack } from "../viewer/stack.js";
import { Addition } from "./addition.js";

const SIDE_BYTES = 32 << 20; // of the slices that a side pane keeps
const CLICK_PIXELS = 5;

// Shows a volume's other two planes beside the one that is being drawn in. They meet at a crosshair, which goes to the
// end of each stroke, to a click of Move, and with the wheel. The tools draw in them too.
export class OtherPlanes extends Addition {
  #isWanted = localStorage.getItem("planes") === "true";
  #holder = element("div", { id: "sides", className: "several", hidden: true });
  #sides = [new Pane(), new Pane()];
  #crosses = new Map(); // by pane
  #voxel = null; // at the crosshair
  #beside = null; // the stack and the plane that the sides were opened for

  constructor(editor) {
    super(editor);
    this.#sides.forEach((pane) => this.#prepare(pane));
    $("panes").after(this.#holder);
    stage.panes.onChange(() => this.#follow());
    let pressed = null;
    $("stage").addEventListener("pointerdown", (event) => (pressed = event));
    $("stage").addEventListener("pointerup", (event) => {
      if (pressed?.pointerId === event.pointerId) this.#aim(pressed, event);
    }, { capture: true }); // before the stroke ends
  }

  controls(panel) {
    const toggle = () => {
      localStorage.setItem("planes", (this.#isWanted = !this.#isWanted));
      steps.draw();
    };
    this.button = panel.button("/", "Three planes", toggle, { id: "three-planes" });
    return [this.button];
  }

  beforeImage() {
    if (!this.editor.mask) this.#voxel = null;
  }

  draw() {
    const { mask } = this.editor;
    Object.assign(this.button, { hidden: !(mask?.planes.length > 1), ariaPressed: this.#isWanted });
    if (mask) this.#holder.hidden = !this.#isWanted || this.button.hidden; // so it stays from one volume to the next
    if (this.#holder.hidden) this.#holder.replaceChildren();
    else if (!this.#holder.children.length) this.#holder.append(...this.#sides.map((pane) => pane.element));
    $("stage").classList.toggle("with-sides", !this.#holder.hidden);
    this.#follow();
  }

  #prepare(pane) {
    const { viewer, enlarger } = pane;
    stage.panes.strokes.listenTo(pane);
    enlarger.lastChild.textContent = "Enlarge";
    enlarger.onclick = () => pane.stack && stage.slices.turnTo(pane.stack.plane);
    viewer.onChange(() => this.editor.overlay.follow(pane));
    viewer.dragsWindow = () => stage.panes.dragsWindow;
    viewer.onDragWindow = () => {
      stage.panes.viewer.setWindow(viewer.level, viewer.width);
      stage.panes.onDragWindow();
    };
    viewer.onWheel = (event) => stage.slices.scroll(event, (by) => this.#step(pane, by));
  }

  // After any change of the main picture.
  #follow() {
    const { mask, place } = this.editor;
    const { stack } = stage.panes.active;
    if (!mask || !stack || this.#holder.hidden) return this.#close();
    if (!place) return;
    this.#voxel ??= mask.shape.map((count) => Math.floor(count / 2));
    const { x, y, slice } = mask.pixelOf(place.plane, this.#voxel);
    const hasTurned = this.#beside && this.#beside.plane !== place.plane;
    if (!hasTurned) this.#voxel = mask.voxelAt(place, x, y);
    if (hasTurned || this.#beside?.stack !== stack) this.#open(stack, place.plane).catch(showError);
    // A plane opens at its middle, once all its channels have turned.
    if (hasTurned) queueMicrotask(() => stage.slices.goTo(slice));
    for (const pane of this.#sides) this.#bringUp(pane).catch(showError);
    this.#drawCrosses();
  }

  #close() {
    if (!this.#beside) return;
    this.#beside = null;
    for (const pane of this.#sides) this.#put(pane, null);
    for (const cross of this.#crosses.values()) cross.remove();
  }

  async #open(stack, plane) {
    const { mask } = this.editor;
    const beside = (this.#beside = { stack, plane });
    const others = stack.planes.filter(({ name }) => name !== plane);
    const { channel } = stage.panes.active;
    for (const pane of this.#sides) this.#put(pane, null);
    const fetchAtCrosshair = ({ name }) => stack.fetchSlice(name, mask.pixelOf(name, this.#voxel).slice);
    const firsts = await Promise.all(others.map(fetchAtCrosshair));
    if (beside !== this.#beside) return;
    firsts.forEach((first, index) => {
      const side = new Stack(stack.fetchSlice, first, SIDE_BYTES);
      this.#put(this.#sides[index], { ...channel, viewName: first.plane, name: "", stack: side });
    });
    this.#follow();
  }

  #put(pane, channel) {
    pane.show(channel);
    pane.draw({}, true);
    this.editor.overlay.follow(pane);
  }

  // Gives a side pane the slice of the crosshair, in the main pane's window.
  async #bringUp(pane) {
    const { stack, viewer } = pane;
    if (!stack) return;
    const { level, width, inverted } = stage.panes.viewer;
    if (level !== viewer.level || width !== viewer.width || inverted !== viewer.inverted) {
      Object.assign(viewer, { inverted }).setWindow(level, width);
    }
    const { slice } = this.editor.mask.pixelOf(stack.plane.name, this.#voxel);
    if (slice === stack.number && stack.picture) return;
    stack.number = slice;
    pane.draw({}, true);
    await stack.load(slice);
    if (stack !== pane.stack || slice !== stack.number) return;
    viewer.swap(stack.picture);
    pane.draw({}, true);
    stack.fetchAhead(0); // which lets far slices go
  }

  #drawCrosses() {
    const { mask } = this.editor;
    for (const pane of [...stage.panes.linked, ...this.#sides].filter(({ stack }) => stack)) {
      if (!this.#crosses.has(pane)) this.#crosses.set(pane, element("div", { className: "crosshair" }));
      const [cross, plane] = [this.#crosses.get(pane), pane.stack.plane.name];
      const [{ x, y }, { width, height }] = [mask.pixelOf(plane, this.#voxel), mask.sizeOf({ plane, slice: 0 })];
      cross.style.setProperty("--x", `${(100 * (x + 0.5)) / width}%`);
      cross.style.setProperty("--y", `${(100 * (y + 0.5)) / height}%`);
      if (!cross.isConnected) pane.frame.append(cross);
    }
  }

  // A stroke in a side pane leaves the main one at its slice.
  #aim(pressed, released) {
    const pane = [...stage.panes.linked, ...this.#sides].find(({ element }) => element.contains(pressed.target));
    if (!this.#beside || !pane || pressed.target.closest("button")) return;
    const { strokes } = stage.panes;
    const isClick = Math.hypot(released.clientX - pressed.clientX, released.clientY - pressed.clientY) < CLICK_PIXELS;
    const isMeant = strokes.tool ? strokes.owns(released) && !this.#sides.includes(pane) : isClick;
    const point = isMeant && pane.pointAt(released);
    if (point) this.#goTo(point.place, Math.floor(point.x), Math.floor(point.y));
  }

  #step({ stack }, by) {
    if (!stack) return;
    const { x, y, slice } = this.editor.mask.pixelOf(stack.plane.name, this.#voxel);
    this.#goTo({ plane: stack.plane.name, slice: slice + by }, x, y);
  }

  #goTo(place, x, y) {
    const { mask } = this.editor;
    this.#voxel = mask.voxelAt(place, x, y).map((at, axis) => Math.max(0, Math.min(mask.shape[axis] - 1, at)));
    const { slice } = mask.pixelOf(this.#beside.plane, this.#voxel);
    if (slice === stage.slices.stack.number) this.#follow();
    else stage.slices.goTo(slice);
  }
}
