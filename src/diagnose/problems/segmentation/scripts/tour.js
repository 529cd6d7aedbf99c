// Leads the reader through the slices that are worth a look, and knows which of them have been seen.
import { $, element } from "../dom.js";
import { stage, steps } from "../panels/base.js";

const SEEN_MS = 300; // a slice that was on screen for less has flashed past
const LONGEST_FRAME_MS = 100; // the rest of a longer one is a stall, in which nothing new was shown
const MOST_ADDED = 16; // stops for one edit
const REMEMBERED = 100; // tours
const REASONS = {
  doubted: "The model is in doubt here",
  nearly: "The model nearly drew here",
  empty: "Nothing is outlined. Is there anything?",
  differs: "The readers differ here",
  unseen: "Drawn while you were on another slice",
};

const idOf = ({ plane, slice }) => `${plane} ${slice}`;

// A stop is { plane, slice, why, box }. The box says where there is something to see, in shares of the slice.
export class Tour {
  #name = null;
  #given = []; // the server's stops
  #added = []; // for what a machine has drawn since
  #seen = new Set(); // by id
  #stops = [];
  #isWatching = false;
  #ticks = element("div", { id: "stops" });
  #count = element("button", { id: "stops-left", onclick: () => this.goToFollowing() }, element("kbd", {}, "."), element("span", {}));
  #reason = element("span", { id: "stop-reason" });

  // `isShowing` says whether the mask can be seen, and `isOutlined` whether a slice has any of it.
  constructor({ isShowing, isOutlined }) {
    Object.assign(this, { isShowing, isOutlined });
    $("track").prepend(this.#ticks);
    $("track").after(this.#count);
    $("stage").append(this.#reason);
    stage.panes.onChange(() => this.draw());
  }

  // The stops that have not been seen, in their order.
  get left() {
    return this.#stops.filter((stop) => !this.#seen.has(idOf(stop)));
  }

  // The stop that is on screen, if any.
  get #here() {
    const { place } = stage.panes.active;
    return place && this.#stops.find((stop) => idOf(stop) === idOf(place));
  }

  // Takes up the tour of this `name` where this browser left it. Returns whether it knew of one.
  begin(name, stops) {
    const memory = remembered().find((each) => each.name === name);
    [this.#name, this.#given, this.#added, this.#seen] = [name, stops, memory?.added ?? [], new Set(memory?.seen)];
    this.update();
    return Boolean(memory);
  }

  end() {
    [this.#name, this.#given, this.#added, this.#stops] = [null, [], [], []];
    this.draw();
  }

  // For slices that were drawn on out of the reader's sight. A stop among them has to be seen again.
  add(places) {
    if (!this.#name) return;
    for (const place of places) this.#seen.delete(idOf(place));
    this.#added.push(...fairChoice(places).map(({ plane, slice }) => ({ plane, slice, why: "unseen", box: null })));
    this.update();
  }

  // Call it when the mask has changed. What was drawn and then undone needs no look.
  update() {
    if (!this.#name) return;
    const stops = [...this.#added.filter(this.isOutlined), ...this.#given];
    this.#stops = [...new Map(stops.map((stop) => [idOf(stop), stop])).values()];
    this.#stops.sort((one, other) => one.plane.localeCompare(other.plane) || one.slice - other.slice);
    this.#remember();
    this.draw();
  }

  // To the first stop that is left. The reader stays on one until it has been seen, however fast the key comes.
  goOn() {
    const { left } = this;
    return this.#goTo(left.includes(this.#here) ? this.#here : left[0]);
  }

  // The same, and once all are seen, round again.
  goToFollowing() {
    if (this.left.length) return this.goOn();
    const stops = this.#stops;
    if (stops.length) return this.#goTo(stops[(stops.indexOf(this.#here) + 1) % stops.length]);
  }

  async #goTo(stop) {
    const { slices, panes } = stage;
    if (slices.isPlaying) slices.togglePlay();
    if (slices.stack.plane.name !== stop.plane) await slices.turnTo({ name: stop.plane });
    if (slices.stack?.plane.name === stop.plane) await slices.goTo(stop.slice);
    if (stop === this.#here && !isInView(stop, { wholly: true })) {
      for (const { viewer } of panes.linked) viewer.follow({ zoom: 1, x: 0, y: 0 });
    }
  }

  draw() {
    const { stack } = stage.slices;
    const [here, { length: left }] = [this.#here, this.left];
    const inPlane = this.#stops.filter(({ plane }) => plane === stack?.plane.name);
    this.#ticks.replaceChildren(...inPlane.map((stop) => {
      const tick = element("i", { className: `${stop.why} ${this.#seen.has(idOf(stop)) ? "seen" : "left"}` });
      tick.style.left = `${(100 * stop.slice) / Math.max(1, stack.plane.count - 1)}%`;
      return tick;
    }));
    this.#count.hidden = this.#ticks.hidden = !this.#stops.length;
    this.#count.lastChild.textContent = left ? `${left} of ${this.#stops.length} to check` : `All ${this.#stops.length} checked`;
    this.#reason.textContent = REASONS[here?.why] ?? "";
    if (here && !this.#isWatching) this.#watch(here);
  }

  // Counts the frames in which a stop is really shown. A browser makes none for a tab that is out of sight.
  async #watch(stop) {
    this.#isWatching = true;
    let [shownFor, last] = [0, performance.now()];
    while (stop && !this.#seen.has(idOf(stop))) {
      const now = await new Promise(requestAnimationFrame);
      const isShown = stop === this.#here && this.isShowing() && isInView(stop) && !document.querySelector("dialog[open]");
      shownFor = isShown ? shownFor + Math.min(now - last, LONGEST_FRAME_MS) : 0;
      // A clip is read as it plays, and its player skips no frame.
      if (shownFor >= SEEN_MS || (isShown && stage.slices.isPlaying)) this.#see(stop);
      [stop, last] = [this.#here, now];
    }
    this.#isWatching = false;
  }

  #see(stop) {
    this.#seen.add(idOf(stop));
    this.#remember();
    this.draw();
    steps.draw();
  }

  #remember() {
    const memory = { name: this.#name, added: this.#added, seen: [...this.#seen] };
    const others = remembered().filter(({ name }) => name !== this.#name);
    localStorage.setItem("tours", JSON.stringify([...others, memory].slice(-REMEMBERED)));
  }
}

const remembered = () => JSON.parse(localStorage.getItem("tours") ?? "[]");

// Whether the reader has not zoomed or moved away from what there is to see.
function isInView({ box, why }, { wholly = false } = {}) {
  if (why === "unseen") return true; // the reader has chosen the view to draw in
  const { frame, element: pane } = stage.panes.active;
  const [picture, view] = [frame.getBoundingClientRect(), pane.getBoundingClientRect()];
  const [left, top, right, bottom] = box ?? [0, 0, 1, 1];
  const shareInView = (from, to, start, end) => Math.max(0, Math.min(to, end) - Math.max(from, start)) / (to - from);
  const across = shareInView(picture.left + left * picture.width, picture.left + right * picture.width, view.left, view.right);
  const down = shareInView(picture.top + top * picture.height, picture.top + bottom * picture.height, view.top, view.bottom);
  return across * down > (wholly ? 0.95 : 0.5);
}

// All of a few places. Of many, an even spread over each run of neighbours, and the first and the last.
function fairChoice(places) {
  if (places.length <= MOST_ADDED) return places;
  const sorted = [...places].sort((one, other) => one.slice - other.slice);
  const runs = [];
  sorted.forEach((place, index) => {
    if (place.slice - 1 === sorted[index - 1]?.slice) runs.at(-1).push(place);
    else runs.push([place]);
  });
  const spread = runs.flatMap((run) => {
    const length = Math.max(1, Math.round((MOST_ADDED * run.length) / places.length));
    return Array.from({ length }, (_, part) => run[Math.floor(((part + 0.5) * run.length) / length)]);
  });
  return [sorted[0], ...spread, sorted.at(-1)];
}
