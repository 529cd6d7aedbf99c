import { $, element, showError } from "../dom.js";

const WHEEL_STEP = 40; // pixels of a touchpad; a notch of a wheel is more
const SLICES_BESIDE = 2; // that are fetched ahead in the views that the reader is not in

// The controls of the active view: moving through its slices, its planes, and playing a clip. Its channels keep step.
export class Slices {
  #scrolled = 0;
  #player = null;

  constructor(panes) {
    Object.assign(this, { panes, onDraw: () => {} });
    panes.onWheel = (event) => this.scroll(event, (by) => this.step(by));
    $("slider").oninput = () => this.goTo($("slider").valueAsNumber);
    $("slice-before").onclick = () => this.step(-1);
    $("slice-after").onclick = () => this.step(1);
    $("play").onclick = () => this.togglePlay();
  }

  get stack() {
    return this.panes.active.stack;
  }

  get count() {
    return this.stack?.plane.count ?? 1;
  }

  get isPlaying() {
    return Boolean(this.#player);
  }

  async show(item) {
    this.stop();
    for (const stack of this.panes.item?.stacks ?? []) stack.fetchAhead(0);
    await Promise.all((item?.stacks ?? []).map((stack) => stack.load(stack.number)));
    this.panes.show(item);
    this.showActive();
  }

  // Call when another pane has become the active one.
  showActive() {
    const { stack } = this;
    this.stop();
    const button = (plane) => element("button", { value: plane.name, onclick: () => this.turnTo(plane) }, plane.name);
    $("planes").replaceChildren(...(stack?.planes.length > 1 ? stack.planes.map(button) : []));
    // It stays while any view is a stack, or the panes would move under the pointer.
    $("slices").hidden = !this.panes.item?.stacks.some(({ plane }) => plane.count > 1);
    $("slices").classList.toggle("idle", this.count < 2);
    $("play").hidden = !stack?.frameSeconds;
    $("slice-help").hidden = this.count < 2;
    $("plane-help").hidden = !$("planes").children.length;
    $("zoom-help").hidden = this.count > 1 || !stack;
    this.draw();
  }

  step(by) {
    if (this.stack) this.goTo(this.stack.number + by);
  }

  async goTo(wanted) {
    const number = Math.max(0, Math.min(this.count - 1, wanted));
    const { linked } = this.panes;
    for (const { stack } of linked) stack.number = number;
    await Promise.all(linked.map((pane) => this.#bringUp(pane)));
  }

  async turnTo({ name }) {
    const { linked, item } = this.panes;
    const stacks = linked.map(({ stack }) => stack);
    // All channels turn at once, or none.
    const firsts = await Promise.all(stacks.map((stack) => stack.firstOf(name))).catch(showError);
    if (!firsts || item !== this.panes.item) return;
    linked.forEach(({ stack, viewer }, index) => {
      stack.turnTo(firsts[index]);
      viewer.swap(stack.picture);
    });
    this.draw();
  }

  // One of the item's `parts`, which are slices of the plane in which their view opened.
  async goToPart({ view, slice }) {
    this.panes.activateView(view);
    const { stack } = this;
    if (stack.plane !== stack.ownPlane) await this.turnTo(stack.ownPlane);
    if (stack === this.stack && stack.plane === stack.ownPlane) await this.goTo(slice);
  }

  nextPlane() {
    const planes = this.stack?.planes ?? [];
    if (planes.length > 1) this.turnTo(planes[(planes.indexOf(this.stack.plane) + 1) % planes.length]);
  }

  togglePlay() {
    if (this.#player || !this.stack?.frameSeconds) return this.stop();
    // It waits for a frame that is still loading, so that none is skipped.
    const advance = () => this.panes.linked.every(({ stack }) => stack.picture) && this.goTo((this.stack.number + 1) % this.count);
    this.#player = setInterval(advance, 1000 * this.stack.frameSeconds);
    $("play").lastChild.textContent = "Pause";
  }

  draw() {
    const { stack, panes } = this;
    panes.draw();
    this.onDraw();
    if (!stack) return;
    Object.assign($("slider"), { max: this.count - 1, value: stack.number });
    $("slice").textContent = `${stack.frameSeconds ? "Frame" : "Slice"} ${stack.number + 1} of ${this.count}`;
    for (const button of $("planes").children) button.ariaPressed = button.value === stack.plane.name;
    this.#drawTicks();
    const showLoaded = () => stack === this.stack && Object.assign($("loaded"), { max: this.count, value: stack.loadedCount });
    showLoaded();
    const { linked } = panes;
    for (const pane of panes.withPictures) pane.stack.fetchAhead(linked.includes(pane) ? Infinity : SLICES_BESIDE, showLoaded);
  }

  // Puts the slice that its stack is at into the pane, once that has loaded.
  async #bringUp(pane) {
    const { stack } = pane;
    const { plane, number } = stack;
    const isStillWanted = () => stack === pane.stack && plane === stack.plane && number === stack.number;
    if (!stack.picture) {
      this.draw();
      await stack.load(number).catch((error) => isStillWanted() && (this.stop(), showError(error)));
    }
    if (!isStillWanted()) return;
    if (stack.picture) pane.viewer.swap(stack.picture);
    this.draw();
  }

  #drawTicks() {
    const { marked, active } = this.panes;
    const isHere = ({ view }) => view === active.channel.view && this.stack.plane === this.stack.ownPlane;
    $("ticks").replaceChildren(...Object.entries(marked).flatMap(([kind, parts]) => parts.filter(isHere).map(({ slice }) => {
      const tick = element("i", { className: kind });
      tick.style.left = `${(100 * slice) / Math.max(1, this.count - 1)}%`;
      return tick;
    })));
  }

  stop() {
    clearInterval(this.#player);
    this.#player = null;
    $("play").lastChild.textContent = "Play";
  }

  // Calls `step` for each notch of a wheel. Returns whether it has used the event. Otherwise the viewer zooms.
  scroll({ deltaY, deltaMode, ctrlKey, metaKey }, step) {
    if (this.count < 2 || ctrlKey || metaKey) return false;
    this.#scrolled += deltaMode ? Math.sign(deltaY) * WHEEL_STEP : deltaY;
    if (Math.abs(this.#scrolled) >= WHEEL_STEP) {
      step(Math.sign(this.#scrolled));
      this.#scrolled = 0;
    }
    return true;
  }
}
