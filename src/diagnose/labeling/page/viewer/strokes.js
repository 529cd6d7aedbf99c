const [PRIMARY, SECONDARY, ERASER] = [0, 2, 5]; // a pointer event's buttons
const CLICK_PIXELS = 4; // a press that moves less is a click
const BEGUN = { milliseconds: 1000, pixels: 100 }; // a stroke that is past both is meant, whatever finger joins it

const apart = (one, other) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY);

// Decides which pointers draw, in all panes, and hands those to the tool. The viewers pan and window with the others.
export class Strokes {
  tool = null;
  isLocked = false; // while what was drawn is being saved
  #stroke = null; // the one under way: its pane, its first and last event, its last point, and how far it has gone
  #otherPress = null;
  #isSpaceHeld = false;

  constructor() {
    Object.assign(this, { onBegin: () => {}, onEnd: () => {}, dragsWindow: () => false });
    for (const type of ["keydown", "keyup"]) {
      addEventListener(type, ({ key }) => key === " " && (this.#isSpaceHeld = type === "keydown"));
    }
    addEventListener("blur", () => (this.#isSpaceHeld = false));
  }

  use(tool) {
    this.settle();
    this.tool?.hover(null);
    this.tool = tool;
  }

  listenTo(pane) {
    const listen = (type, listener) => pane.element.addEventListener(type, listener);
    pane.viewer.leavesToTool = (event) => this.#press(pane, event);
    listen("pointermove", (event) => this.#move(pane, event));
    listen("pointerup", (event) => this.#release(pane, event));
    listen("pointercancel", (event) => this.owns(event) && this.#cancel());
    listen("lostpointercapture", (event) => this.owns(event) && this.finish());
    listen("pointerleave", () => this.tool?.hover(null));
  }

  // Ends the stroke that is under way, as if the pointer were lifted.
  finish() {
    const stroke = this.#stroke;
    this.#stroke = null;
    if (!stroke) return;
    this.onEnd();
    this.tool.up(stroke.point);
  }

  // Also ends what the tool has under way between strokes.
  settle() {
    this.finish();
    this.tool?.settle();
  }

  #cancel() {
    this.#stroke = null;
    this.onEnd();
    this.tool.cancel();
  }

  // Whether that event's pointer is the one that draws.
  owns({ pointerId }) {
    return this.#stroke?.first.pointerId === pointerId;
  }

  // Returns whether the viewer is to ignore this pointer.
  #press(pane, event) {
    if (!this.tool) return false;
    const drawer = this.#stroke?.first.pointerType;
    if (drawer === "touch" && event.pointerType === "touch") return this.#beginPinch(event);
    if (drawer === "touch") this.#cancel(); // the palm came down before the pen
    else if (drawer) return true;
    if (event.pointerType === "pen") pane.viewer.dropPointers();
    if (event.button === SECONDARY) this.#otherPress = event;
    const isForViewer = event.shiftKey || this.#isSpaceHeld || this.dragsWindow() || pane.viewer.isDragged;
    if (isForViewer || ![PRIMARY, ERASER].includes(event.button)) return false;
    const point = pane.pointAt(event);
    if (!point || this.isLocked) return true;
    this.#stroke = { pane, first: event, last: event, point, pixels: 0 };
    this.onBegin(point);
    this.tool.down(point);
    return true;
  }

  #beginPinch({ timeStamp }) {
    const { pane, first, last, pixels } = this.#stroke;
    if (pixels > BEGUN.pixels && timeStamp - first.timeStamp > BEGUN.milliseconds) this.finish();
    else this.#cancel();
    pane.viewer.takePointer(last);
    return false;
  }

  #move(pane, event) {
    if (!this.owns(event)) {
      if (!this.#stroke) this.tool?.hover(event.buttons ? null : pane.pointAt(event));
      return;
    }
    const stroke = this.#stroke;
    const passed = event.getCoalescedEvents?.() ?? []; // a page without TLS has none, except on loopback
    const points = (passed.length ? passed : [event]).flatMap((each) => pane.pointAt(each) ?? []);
    stroke.pixels += apart(stroke.last, event);
    Object.assign(stroke, { last: event, point: points.at(-1) ?? stroke.point });
    if (points.length) this.tool.move(points);
  }

  #release(pane, event) {
    const [point, pressed] = [pane.pointAt(event), this.#otherPress];
    this.#otherPress = null;
    if (this.owns(event)) {
      this.#stroke.point = point ?? this.#stroke.point;
      this.finish();
    } else if (point && pressed && apart(pressed, event) < CLICK_PIXELS && !this.isLocked) {
      this.tool?.otherClick(point);
    }
  }
}
