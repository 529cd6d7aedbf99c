import { $, element } from "./dom.js";

const OWN = "own";
const TYPED = "typed";

// The window's controls. What the reader chooses holds for the next images too, where it can mean the same.
export class Windows {
  #choice = { value: OWN };

  constructor(viewer) {
    this.viewer = viewer;
    viewer.onDragWindow = () => this.#keepAsTyped();
    viewer.onReset = () => ($("window").value = (this.#choice = { value: OWN }).value);
    for (const field of [$("level"), $("width")]) {
      field.addEventListener("input", () => {
        if (!($("width").valueAsNumber > 0)) return;
        viewer.setWindow($("level").valueAsNumber, $("width").valueAsNumber);
        this.#keepAsTyped();
      });
      field.addEventListener("focus", () => field.select());
      field.addEventListener("blur", () => this.draw());
      field.addEventListener("keydown", ({ key }) => ["Enter", "Escape"].includes(key) && field.blur());
    }
    $("window").onchange = () => {
      this.#choose($("window").value);
      $("window").blur();
    };
    $("drag-window").onclick = () => ($("drag-window").ariaPressed = viewer.dragsWindow = !viewer.dragsWindow);
  }

  // Call when a new item is on screen.
  show() {
    const { windows, presets, low, high } = this.viewer.picture;
    const named = (value, name, { level, width }) => ({ value, level, width, text: `${name} (${round(level)} / ${round(width)})` });
    const title = (name) => name[0].toUpperCase() + name.slice(1).replace("-", " ");
    const own = this.viewer.ownWindow;
    const isOwn = ({ level, width }) => Math.abs(level - own.level) + Math.abs(width - own.width) < 1e-3;
    this.options = [
      named(OWN, windows.find(isOwn)?.name || "Default", own),
      ...windows.flatMap((window, at) => (isOwn(window) ? [] : named(`file ${at}`, window.name || `The file's window ${at + 1}`, window))),
      ...presets.map((preset) => named(preset.name, title(preset.name), preset)),
    ];
    const typed = element("option", { value: TYPED, hidden: true }, "Your own window");
    $("window").replaceChildren(...this.options.map(({ value, text }) => element("option", { value }, text)), typed);
    // Outside CT the same numbers may be all black on the next image. The choice then waits for one that it fits.
    const { value, level, width, isCt } = this.#choice;
    const overlaps = level - width / 2 < high && level + width / 2 > low;
    if (value === TYPED && isCt === presets.length > 0 && (isCt || overlaps)) this.#apply(this.#choice);
    else this.#apply(this.options.find((option) => option.value === value) ?? this.options[0]);
  }

  next() {
    if (!this.viewer.picture) return;
    const at = this.options.findIndex(({ value }) => value === $("window").value);
    this.#choose(this.options[(at + 1) % this.options.length].value);
  }

  draw() {
    for (const name of ["level", "width"]) {
      if (document.activeElement !== $(name) && this.viewer.picture) $(name).value = round(this.viewer[name]);
    }
  }

  #choose(value) {
    this.#choice = { value };
    this.#apply(this.options.find((option) => option.value === value));
  }

  #apply({ value, level, width }) {
    $("window").value = value;
    this.viewer.setWindow(level, width);
  }

  #keepAsTyped() {
    const { level, width, picture } = this.viewer;
    if (!picture) return;
    this.#choice = { value: TYPED, level, width, isCt: picture.presets.length > 0 };
    $("window").value = TYPED;
  }
}

function round(value) {
  return Number(value.toPrecision(Math.abs(value) < 1000 ? 4 : 6));
}
