import { $ } from "../dom.js";
import { Pane } from "./pane.js";
import { Strokes } from "./strokes.js";

// The stage: a pane for each channel of each view. The controls act on the active pane, and the channels of one view
// zoom and move together.
export class Panes {
  item = null;
  isEnlarged = false; // whether the active pane has the stage to itself
  dragsWindow = false;
  marked = { key: [], deciding: [] }; // the parts to point out
  strokes = new Strokes();
  #made = []; // those that an item has needed so far
  #listeners = [];

  constructor() {
    Object.assign(this, { onWheel: () => false, onDragWindow: () => {}, onActivate: () => {} });
    this.strokes.dragsWindow = () => this.dragsWindow;
    this.active = this.#make();
    this.active.canvas.id = "picture";
    new ResizeObserver(() => this.#arrange()).observe($("panes"));
  }

  get all() {
    return this.#made.slice(0, this.item?.channels.length ?? 0);
  }

  get withPictures() {
    return this.all.filter(({ stack }) => stack);
  }

  // The active pane, and the other channels of its view.
  get linked() {
    return this.withPictures.filter(({ channel }) => channel.view === this.active.channel.view);
  }

  get viewer() {
    return this.active.viewer;
  }

  // Calls `listener` after each change of a picture, its window, its zoom or its position.
  onChange(listener) {
    this.#listeners.push(listener);
  }

  // Lets the pointer draw with a Tool. With null, it pans again.
  use(tool) {
    this.strokes.use(tool);
    $("stage").style.cursor = tool?.cursor ?? "";
    document.body.classList.toggle("drawing", Boolean(tool));
  }

  // The channel that was active stays so, and stays enlarged. Another study has other views, and all must be seen.
  show(item) {
    const channels = item?.channels ?? [];
    this.strokes.finish();
    this.strokes.isLocked = false;
    Object.assign(this, { item, marked: { key: [], deciding: [] } });
    while (this.#made.length < channels.length) this.#make();
    this.#made.forEach((pane, index) => pane.show(channels[index] ?? null));
    if (item && (item.views.length > 1 || !this.active.stack)) {
      Object.assign(this, { active: this.withPictures[0] ?? this.#made[0], isEnlarged: false });
    }
    this.draw();
  }

  activate(pane) {
    if (!pane?.stack || pane === this.active) return;
    this.active = pane;
    this.onActivate();
  }

  activateNext() {
    const panes = this.withPictures;
    this.activate(panes[(panes.indexOf(this.active) + 1) % panes.length]);
  }

  activateView(view) {
    if (view !== this.active.channel.view) this.activate(this.withPictures.find(({ channel }) => channel.view === view));
  }

  toggleEnlarged() {
    this.isEnlarged = !this.isEnlarged && this.all.length > 1;
    this.draw();
  }

  draw() {
    const { all, active, isEnlarged } = this;
    $("panes").classList.toggle("several", all.length > 1);
    for (const pane of this.#made) {
      pane.element.hidden = !all.includes(pane) || (isEnlarged && pane !== active);
      pane.element.classList.toggle("active", pane === active);
      pane.enlarger.hidden = all.length < 2 || !pane.stack;
      pane.enlarger.lastChild.textContent = isEnlarged ? `Show all ${all.length}` : "Enlarge";
      pane.draw(this.marked, this.item?.views.length > 1);
    }
    this.#arrange();
    for (const { viewer } of all) viewer.place(); // one that was hidden had no size
  }

  // In as many columns as make the pictures largest.
  #arrange() {
    const count = this.isEnlarged ? 1 : this.all.length || 1;
    const { clientWidth, clientHeight } = $("panes");
    const { width = 1, height = 1, aspect = 1 } = this.withPictures[0]?.viewer.picture ?? {};
    const scaleIn = (columns) => Math.min(clientWidth / columns / width, clientHeight / Math.ceil(count / columns) / (height * aspect));
    let best = 1;
    for (let columns = 2; columns <= count; columns += 1) if (scaleIn(columns) > scaleIn(best)) best = columns;
    $("panes").style.gridTemplateColumns = `repeat(${best}, 1fr)`;
  }

  #make() {
    const pane = new Pane();
    const { viewer, element, enlarger } = pane;
    element.addEventListener("pointerdown", () => this.activate(pane), { capture: true });
    enlarger.onclick = () => (this.activate(pane), this.toggleEnlarged());
    Object.assign(viewer, {
      dragsWindow: () => this.dragsWindow,
      onWheel: (event) => (this.activate(pane), this.onWheel(event)),
      onDragWindow: () => this.onDragWindow(),
      onMove: () => this.linked.forEach((other) => other !== pane && other.viewer.follow(viewer)),
    });
    viewer.onChange(() => this.#listeners.forEach((listener) => listener()));
    this.strokes.listenTo(pane);
    this.#made.push(pane);
    $("panes").append(element);
    return pane;
  }
}
