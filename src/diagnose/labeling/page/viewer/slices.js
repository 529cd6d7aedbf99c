import { $, element, showError } from "../dom.js";

const WHEEL_STEP = 40; // pixels of a touchpad; a notch of a wheel is more
const SIDES = ["left", "right", "top", "bottom"];

// The controls of a stack: moving through its slices, its planes, and playing a clip.
export class Slices {
  #scrolled = 0;
  #player = null;

  constructor(viewer) {
    Object.assign(this, { viewer, stack: null });
    viewer.onWheel = (event) => this.#wheel(event);
    $("slider").oninput = () => this.goTo($("slider").valueAsNumber);
    $("play").onclick = () => this.togglePlay();
  }

  get count() {
    return this.stack?.plane.count ?? 1;
  }

  async show(stack) {
    this.#stop();
    this.stack?.fetchAhead(0);
    this.stack = stack;
    $("slices").hidden = this.count < 2;
    await stack?.load(stack.number);
    this.viewer.show(stack?.picture);
    const button = (plane) => element("button", { value: plane.name, onclick: () => this.turnTo(plane) }, plane.name);
    $("planes").replaceChildren(...(stack?.planes.length > 1 ? stack.planes.map(button) : []));
    $("play").hidden = !stack?.frameSeconds;
    $("slice-help").hidden = this.count < 2;
    $("plane-help").hidden = !$("planes").children.length;
    $("zoom-help").hidden = this.count > 1;
    this.#draw();
  }

  step(by) {
    if (this.stack) this.goTo(this.stack.number + by);
  }

  async goTo(wanted) {
    const { stack } = this;
    if (!stack) return;
    const number = (stack.number = Math.max(0, Math.min(this.count - 1, wanted)));
    const { plane } = stack;
    const isStillWanted = () => stack === this.stack && plane === stack.plane && number === stack.number;
    if (!stack.picture) {
      this.#draw();
      await stack.load(number).catch((error) => isStillWanted() && (this.#stop(), showError(error)));
    }
    if (!isStillWanted()) return;
    if (stack.picture) this.viewer.swap(stack.picture);
    this.#draw();
  }

  async turnTo(plane) {
    const { stack } = this;
    await stack.turnTo(plane).catch(showError);
    if (stack !== this.stack) return;
    this.viewer.swap(stack.picture);
    this.#draw();
  }

  // A slice of the plane in which the stack opened.
  async goToInOwnPlane(number) {
    const { stack } = this;
    if (stack && stack.plane !== stack.ownPlane) await this.turnTo(stack.ownPlane);
    if (stack === this.stack) await this.goTo(number);
  }

  nextPlane() {
    const planes = this.stack?.planes ?? [];
    if (planes.length > 1) this.turnTo(planes[(planes.indexOf(this.stack.plane) + 1) % planes.length]);
  }

  togglePlay() {
    if (this.#player || !this.stack?.frameSeconds) return this.#stop();
    // It waits for a frame that is still loading, so that none is skipped.
    const advance = () => this.stack.picture && this.goTo((this.stack.number + 1) % this.count);
    this.#player = setInterval(advance, 1000 * this.stack.frameSeconds);
    $("play").lastChild.textContent = "Pause";
  }

  #stop() {
    clearInterval(this.#player);
    this.#player = null;
    $("play").lastChild.textContent = "Play";
  }

  // Returns whether it has used the event. Otherwise the viewer zooms.
  #wheel({ deltaY, deltaMode, ctrlKey, metaKey }) {
    if (this.count < 2 || ctrlKey || metaKey) return false;
    this.#scrolled += deltaMode ? Math.sign(deltaY) * WHEEL_STEP : deltaY;
    if (Math.abs(this.#scrolled) >= WHEEL_STEP) {
      this.step(Math.sign(this.#scrolled));
      this.#scrolled = 0;
    }
    return true;
  }

  #draw() {
    const { stack } = this;
    for (const side of SIDES) $(`letter-${side}`).textContent = stack?.plane.letters?.[side] ?? "";
    // An earlier slice must not pass for the one that is still loading.
    $("picture").classList.toggle("stale", Boolean(stack) && !stack.picture);
    if (!stack) return;
    Object.assign($("slider"), { max: this.count - 1, value: stack.number });
    $("slice").textContent = `${stack.frameSeconds ? "Frame" : "Slice"} ${stack.number + 1} of ${this.count}`;
    for (const button of $("planes").children) button.ariaPressed = button.value === stack.plane.name;
    const showLoaded = () => stack === this.stack && Object.assign($("loaded"), { max: this.count, value: stack.loadedCount });
    showLoaded();
    stack.fetchAhead(Infinity, showLoaded);
  }
}
