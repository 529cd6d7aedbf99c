// The map of a pool, for the audit and for the labelling page. It styles itself, so that it needs no other file.
const COLOURS = ["#0072B2", "#009E73", "#CC79A7", "#56B4E9", "#F0E442", "#882255", "#999933", "#332288", "#E69F00"];
const JUNK = "#D55E00", UNKNOWN = "#8c959f";
const MODES = { label: "Label", guess: "Prediction", p_id: "P(ID)" };
const MARGIN = 14, REACH = 12; // pixels

function make(tag, properties, style = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  Object.assign(node.style, style);
  node.append(...children);
  return node;
}

function isInside([x, y], outline) {
  let inside = false;
  outline.forEach(([x1, y1], at) => {
    const [x2, y2] = outline.at(at - 1);
    if (y1 > y !== y2 > y && x < x1 + ((y - y1) * (x2 - x1)) / (y2 - y1)) inside = !inside;
  });
  return inside;
}

// A point has `x` and `y` in 0..1, and may have a `label`, a `guess`, a `p_id` and a `path`.
export class PoolMap {
  #view = { zoom: 1, x: 0, y: 0 };
  #outline = [];
  #circled = new Set();
  #hovered = null;

  constructor(holder, points, { classes, pictureOf, onCircle }) {
    Object.assign(this, { points, classes, pictureOf, onCircle });
    // Beside the classes, there may be a name for an answer that holds none of them.
    const named = points.flatMap(({ label, guess }) => [label, guess].flatMap((answer) => this.#namesIn(answer)));
    this.names = [...new Set([...classes, ...named])].filter((name) => name !== "ood");
    // Where there are no classes, answers are amounts. They are shaded by their rank.
    if (!classes.length) this.ranks = new Map(this.names.sort((one, other) => one - other).map((name, rank) => [name, rank]));
    const modes = Object.entries(MODES).map(([value, textContent]) => make("option", { value, textContent }));
    this.mode = make("select", { ariaLabel: "Colour by", onchange: () => this.draw() }, { width: "auto" }, ...modes);
    this.mode.value = points.some((point) => point.p_id !== null) ? "p_id" : "label";
    this.legend = make("span", { className: "legend" }, { display: "flex", flexWrap: "wrap", gap: "0 .8rem" });
    this.canvas = make("canvas", { ariaLabel: "Map of the images" }, { display: "block", width: "100%", height: "min(34rem, 52vh)", cursor: "crosshair", touchAction: "none", outline: "1px solid #8c959f66" });
    this.tip = make("div", { className: "tip" }, { display: "none", position: "absolute", zIndex: 3, width: "148px", padding: "4px", font: "12px system-ui", color: "#fff", background: "#000", overflowWrap: "anywhere", pointerEvents: "none" });
    const whole = make("button", { onclick: () => this.#show({ zoom: 1, x: 0, y: 0 }) }, { padding: ".2rem .6rem" }, "Show all");
    const bar = make("div", {}, { display: "flex", flexWrap: "wrap", gap: ".6rem", alignItems: "center", margin: ".4rem 0", fontSize: ".85rem" }, "Colour by", this.mode, whole, this.legend);
    holder.replaceChildren(bar, make("div", {}, { position: "relative" }, this.canvas, this.tip));
    this.#listen();
    this.draw();
    new ResizeObserver(() => this.draw()).observe(this.canvas);
  }

  // In pixels of the canvas.
  placeOf(point) {
    const { zoom, x, y } = this.#view;
    const [width, height] = this.size;
    return [x + zoom * (MARGIN + point.x * (width - 2 * MARGIN)), y + zoom * (MARGIN + point.y * (height - 2 * MARGIN))];
  }

  // Lets go of what was circled, as after its labels have changed.
  release() {
    this.#circled.clear();
    this.draw();
  }

  draw() {
    this.size = [this.canvas.clientWidth, this.canvas.clientHeight];
    [this.canvas.width, this.canvas.height] = this.size.map((side) => side * devicePixelRatio);
    const pen = this.canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const radius = Math.min(6, Math.max(1.3, 110 / Math.sqrt(this.points.length)) * Math.sqrt(this.#view.zoom));
    const coloured = this.points.map((point) => [point, this.#coloursOf(point)]);
    for (const isKnown of [false, true]) {
      for (const [point, colours] of coloured.filter(([, [first]]) => (first !== UNKNOWN) === isKnown)) {
        pen.globalAlpha = (isKnown ? 0.9 : 0.45) * (this.#circled.size && !this.#circled.has(point) ? 0.3 : 1);
        (point.label === "ood" ? drawCross : drawPie)(pen, this.placeOf(point), radius, colours);
      }
    }
    this.#drawLegend();
  }

  // An answer may hold several findings.
  #namesIn(answer) {
    return !answer ? [] : this.classes.includes(answer) ? [answer] : answer.split("|");
  }

  #coloursOf(point) {
    const mode = this.mode.value;
    if (point.label === "ood") return [JUNK];
    if (mode === "p_id") return [point.label ? shade(1) : point.p_id === null ? UNKNOWN : shade(point.p_id)];
    return point[mode] ? this.#namesIn(point[mode]).map((name) => this.#colourOf(name)) : [UNKNOWN];
  }

  #colourOf(name) {
    if (this.ranks?.has(name)) return shade(0.5 + this.ranks.get(name) / (2 * this.names.length));
    const at = this.names.indexOf(name);
    return name === "ood" ? JUNK : COLOURS[at] ?? `hsl(${(at * 137) % 360} 55% 55%)`;
  }

  #drawLegend() {
    const mode = this.mode.value;
    const listed = this.ranks ? [this.names[0], this.names[this.names.length >> 1], this.names.at(-1)] : this.names;
    const named = [...new Set(listed)].filter(Boolean).map((name) => [name, this.#colourOf(name)]);
    const entries = {
      p_id: [["low", shade(0)], ["even", shade(0.5)], ["high: likely usable", shade(1)]],
      guess: [...named, ["ood", JUNK]],
      label: [...named, ["no label", UNKNOWN]],
    }[mode];
    const entry = ([name, color, sign = "●"]) => make("span", {}, {}, make("span", {}, { color }, `${sign} `), name);
    this.legend.replaceChildren(...[...entries, ["labelled ood", JUNK, "✕"]].map(entry));
  }

  #show(view) {
    this.#view = view;
    this.#hover(null);
    this.draw();
  }

  #listen() {
    const { canvas } = this;
    let last = null, isMoving = false;
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      last = [event.offsetX, event.offsetY];
      isMoving = event.shiftKey || event.button > 0;
      this.#outline = [last];
      this.#hover(null);
    };
    canvas.onpointermove = ({ offsetX: x, offsetY: y }) => {
      if (!last) return this.#hover(this.#nearest(x, y), x, y);
      if (isMoving) this.#show({ ...this.#view, x: this.#view.x + x - last[0], y: this.#view.y + y - last[1] });
      else this.#trace(last, [x, y]);
      last = [x, y];
    };
    canvas.onpointerup = canvas.onpointercancel = () => {
      if (last && !isMoving) this.#closeOutline();
      last = null;
    };
    canvas.onpointerleave = () => this.#hover(null);
    canvas.addEventListener("wheel", (event) => {
      const { zoom, x, y } = this.#view;
      const by = Math.min(60, Math.max(1, zoom * (event.deltaY < 0 ? 1.25 : 0.8))) / zoom;
      if (by === 1) return; // so that the page still scrolls past a whole map
      event.preventDefault();
      const about = (shift, pointer) => (zoom * by < 1.01 ? 0 : pointer - by * (pointer - shift));
      this.#show({ zoom: zoom * by < 1.01 ? 1 : zoom * by, x: about(x, event.offsetX), y: about(y, event.offsetY) });
    }, { passive: false });
  }

  #trace(from, to) {
    const pen = Object.assign(this.canvas.getContext("2d"), { globalAlpha: 1, strokeStyle: UNKNOWN, lineWidth: 2 });
    pen.beginPath();
    pen.moveTo(...from);
    pen.lineTo(...to);
    pen.stroke();
    this.#outline.push(to);
  }

  // A mere click takes the point under it.
  #closeOutline() {
    const isClick = this.#outline.length < 4;
    const clicked = isClick && this.#nearest(...this.#outline[0]);
    const points = this.points.filter((point) => (isClick ? point === clicked : isInside(this.placeOf(point), this.#outline)));
    this.#circled = new Set(points);
    this.draw();
    this.onCircle(points);
  }

  #nearest(x, y) {
    let nearest = null, least = REACH;
    for (const point of this.points) {
      const [across, down] = this.placeOf(point);
      const distance = Math.hypot(across - x, down - y);
      if (distance < least) [nearest, least] = [point, distance];
    }
    return nearest;
  }

  #hover(point, x, y) {
    const [width, height] = this.size;
    Object.assign(this.tip.style, { display: point ? "block" : "none", left: `${x > width - 180 ? x - 170 : x + 14}px`, top: `${Math.max(0, Math.min(y + 14, height - 210))}px` });
    if (point && point !== this.#hovered) {
      const picture = this.pictureOf(point);
      Object.assign(picture.style, { display: "block", width: "140px", height: "140px", objectFit: "contain" });
      this.tip.replaceChildren(picture, describe(point));
    }
    this.#hovered = point;
  }
}

export function describe({ label, guess, p_id, path }) {
  const opinion = p_id === null ? "No label" : `${guess ? `Prediction: ${guess}, ` : ""}P(ID) ${Math.round(100 * p_id)}%`;
  return [label ? `Label: ${label}` : opinion, path].filter(Boolean).join(" · ");
}

function drawPie(pen, place, radius, colours) {
  const angle = (2 * Math.PI) / colours.length;
  colours.forEach((colour, at) => {
    pen.fillStyle = colour;
    pen.beginPath();
    pen.moveTo(...place);
    pen.arc(...place, radius, at * angle, (at + 1) * angle);
    pen.fill();
  });
}

// A mark must show among unlabelled junk, which has its colour.
function drawCross(pen, [x, y], radius, [colour]) {
  const arm = Math.max(radius, 2.5);
  Object.assign(pen, { strokeStyle: colour, lineWidth: Math.max(1, arm / 3) });
  pen.beginPath();
  for (const side of [arm, -arm]) {
    pen.moveTo(x - side, y - arm);
    pen.lineTo(x + side, y + arm);
  }
  pen.stroke();
}

// From the junk's orange, through a pale yellow, to blue.
function shade(p) {
  const [from, to, share] = p < 0.5 ? [[213, 94, 0], [222, 214, 150], 2 * p] : [[222, 214, 150], [0, 114, 178], 2 * p - 1];
  return `rgb(${from.map((value, at) => Math.round(value + share * (to[at] - value))).join(" ")})`;
}
