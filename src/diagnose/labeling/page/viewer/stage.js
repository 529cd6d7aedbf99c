import { $ } from "../dom.js";
import { Panes } from "./panes.js";
import { SlideViewer } from "./slide.js";
import { Slices } from "./slices.js";
import { Windows } from "./windows.js";

// A banner that comes or goes during a stroke would move the picture under the pen.
function holdLayout() {
  const main = document.querySelector("main");
  const { top, height } = main.getBoundingClientRect();
  Object.assign(main.style, { position: "fixed", inset: `${top}px 0 auto`, height: `${height}px` });
}

function releaseLayout() {
  document.querySelector("main").style.cssText = "";
}

// Shows an item of any kind, in panes or as a slide, and finds its parts on the screen.
export class Stage {
  item = null; // the OpenItem that is on screen
  panes = new Panes();
  slices = new Slices(this.panes);
  windows = new Windows(this.panes);
  slide = new SlideViewer();

  constructor() {
    this.panes.onActivate = () => (this.slices.showActive(), this.windows.showActive());
    this.panes.strokes.onBegin = () => (this.slices.stop(), holdLayout());
    this.panes.strokes.onEnd = releaseLayout;
    $("panes").addEventListener("dblclick", ({ target }) => {
      if (!target.closest("button") && !this.panes.strokes.tool) this.reset();
    });
  }

  // Whether it takes a point of the screen to say which part the reader means.
  get needsPoint() {
    return Boolean(this.item?.slide || this.slices.stack?.plane.crossing);
  }

  async show(item) {
    this.item = null;
    await this.slices.show(item);
    await this.slide.show(item?.slide ? item : null);
    this.item = item;
    if (!item) return;
    document.body.classList.toggle("slide", Boolean(item.slide));
    $("pane-help").hidden = this.panes.all.length < 2;
    this.windows.show();
  }

  // The part that the reader has before them. Where that `needsPoint`, it is the one at the `pointer`, if any.
  partAt(pointer) {
    const { item, panes } = this;
    if (item.slide) return pointer && this.slide.tileAt(pointer);
    const { stack, channel } = panes.active;
    if (!this.needsPoint) return item.sliceOf(channel.view, stack.number);
    const pane = pointer && panes.linked.find(({ element }) => element.contains(pointer.target));
    return pane && item.sliceOf(channel.view, pane.sliceAt(pointer));
  }

  goTo(part) {
    return this.item.slide ? this.slide.goTo(part) : this.slices.goToPart(part);
  }

  // Points out these parts, as "key" or as "deciding", in place of those of that kind so far.
  mark(kind, parts) {
    if (this.item?.slide) return this.slide.mark(kind, parts);
    this.panes.marked[kind] = parts;
    this.slices.draw();
  }

  zoomBy(factor) {
    (this.item?.slide ? this.slide : this.panes.viewer).zoomBy(factor);
  }

  reset() {
    if (this.item?.slide) return this.slide.reset();
    for (const { viewer } of this.panes.withPictures) viewer.show(viewer.picture);
    this.windows.reset();
  }
}
