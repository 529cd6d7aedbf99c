import { element } from "../dom.js";
import { stage, state } from "../state.js";
import { textOf } from "./geometry.js";

const HANDLES = [0, 50, 100].flatMap((x) => [0, 50, 100].map((y) => [x, y])).filter(([x, y]) => x !== 50 || y !== 50);
const NO_CLASS = [160, 160, 160];

// The colour of a class, or grey for a name that is none any more.
export function colourOf(name) {
  const { classes, colours } = state.queue;
  return `rgb(${colours[classes.indexOf(name)] ?? NO_CLASS})`;
}

// Shows a drawing. Each box is an element, placed in shares of the image, so it follows any zoom and stays sharp.
export class BoxLayer {
  #drawing;
  #elements = new Map(); // by box
  #boxes = element("div", {});
  #rivals = element("div", {});
  #guides = ["across", "down"].map((className) => element("div", { className: `guide ${className}`, hidden: true }));
  #layer = element("div", { id: "boxes" }, ...this.#guides, this.#rivals, this.#boxes);
  #shown = {}; // the differences that are drawn, which are new whenever the boxes are
  #hovered = null;
  #dragged = null;
  #replaced = null;

  constructor(drawing) {
    this.#drawing = drawing;
    document.head.append(element("link", { rel: "stylesheet", href: "scripts/boxes.css" }));
    stage.panes.active.frame.append(this.#layer);
  }

  draw() {
    const { selected, isHidden, differences } = this.#drawing;
    this.#layer.hidden = isHidden;
    if (differences !== this.#shown) this.#drawBoxes();
    for (const [box, shown] of this.#elements) this.#markSelected(shown, box === selected);
  }

  // Lines through the pointer help to start a box around something round.
  showPointer(point, box) {
    this.#hovered?.classList.remove("hovered");
    this.#hovered = this.#elements.get(box);
    this.#hovered?.classList.add("hovered");
    this.#guides.forEach((guide, axis) => {
      const share = point && (axis ? point.x / this.#drawing.size[0] : point.y / this.#drawing.size[1]);
      guide.hidden = !point || share < 0 || share > 1;
      guide.style[axis ? "left" : "top"] = `${100 * share}%`;
    });
  }

  // Shows the box that is being dragged, in the place of the one that it is to replace. With null, that has ended.
  showDragged(box, replaced) {
    this.showPointer(null);
    this.#dragged?.remove();
    this.#replaced?.classList.remove("replaced");
    this.#dragged = box && this.#elementOf(box, "dragged");
    this.#replaced = this.#elements.get(replaced);
    this.#replaced?.classList.add("replaced");
    if (box) this.#layer.append(this.#dragged);
    if (replaced) this.#markSelected(this.#dragged, true);
  }

  #drawBoxes() {
    const { boxes, source, differences } = this.#drawing;
    const { remarks, partners, lacking } = (this.#shown = differences);
    const drafted = new Set(source?.isDraft ? source.boxes.map(textOf) : []);
    const { classes = [], colours = [] } = state.queue ?? {};
    const areColoursUnique = new Set(colours.map(String)).size === colours.length;
    this.#elements = new Map(boxes.map((box) => {
      const shown = this.#elementOf(box, "", remarks.get(box)?.join(" · "));
      shown.classList.toggle("drafted", drafted.has(textOf(box)));
      shown.classList.toggle("disputed", remarks.has(box));
      shown.classList.toggle("named", !areColoursUnique || !classes.includes(box.name));
      return [box, shown];
    }));
    this.#boxes.replaceChildren(...this.#elements.values());
    this.#rivals.replaceChildren(
      ...partners.map((box) => this.#elementOf(box, "partner")),
      ...[...lacking].map(([box, reader]) => this.#elementOf(box, "lacking", `+ ${reader}: ${box.name}`)),
    );
  }

  #elementOf({ name, corners: [left, top, right, bottom] }, kind, tag = name) {
    const [width, height] = this.#drawing.size;
    const shown = element("div", { className: `box ${kind}` }, element("span", { className: "tag" }, tag));
    const margins = [top / height, 1 - right / width, 1 - bottom / height, left / width];
    shown.style.inset = margins.map((share) => `${100 * share}%`).join(" ");
    shown.style.setProperty("--colour", colourOf(name));
    return shown;
  }

  #markSelected(shown, isSelected) {
    if (shown.classList.contains("selected") === isSelected) return;
    shown.classList.toggle("selected", isSelected);
    shown.replaceChildren(shown.firstChild, ...(isSelected ? HANDLES.map(handleAt) : []));
  }
}

function handleAt([x, y]) {
  const handle = element("span", { className: "handle" });
  Object.assign(handle.style, { left: `${x}%`, top: `${y}%` });
  return handle;
}
