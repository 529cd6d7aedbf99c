import { $, element } from "../dom.js";

const OWN = "own";
const TYPED = "typed";
const LIKE_SCALE = 3; // the most by which the widths of two images' own windows may differ

// The window's controls. What the reader chooses holds for the next images too, where it can mean the same.
export class Windows {
  #choice = { value: OWN };

  constructor(viewer) {
    this.viewer = viewer;
    viewer.onChange(() => this.draw());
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
    // An open menu takes the press of Esc for itself, and the page gets only its release.
    $("window").onkeyup = ({ key }) => key === "Escape" && $("window").blur();
    $("drag-window").onclick = () => ($("drag-window").ariaPressed = viewer.dragsWindow = !viewer.dragsWindow);
  }

  // Call when a new item is on screen.
  show() {
    const { windows, presets } = this.viewer.picture;
    const named = (value, name, { level, width }) => ({ value, level, width, text: `${name} (${round(level)} / ${round(width)})` });
    const title = (name) => name[0].toUpperCase() + name.slice(1).replace("-", " ");
    const own = this.viewer.ownWindow;
    const isOwn = ({ level, width }) => Math.abs(level - own.level) + Math.abs(width - own.width) < 1e-3;
    this.options = [
      named(OWN, windows.find(isOwn)?.name || "Default", own),
      ...windows.flatMap((window, index) => (isOwn(window) ? [] : named(`file ${index}`, window.name || `The file's window ${index + 1}`, window))),
      ...presets.map((preset) => named(preset.name, title(preset.name), preset)),
    ];
    const typed = element("option", { value: TYPED, hidden: true }, "Your own window");
    $("window").replaceChildren(...this.options.map(({ value, text }) => element("option", { value }, text)), typed);
    const { value } = this.#choice;
    if (value === TYPED && this.#fits(this.#choice)) this.#apply(this.#choice);
    else this.#apply(this.options.find((option) => option.value === value) ?? this.options[0]);
  }

  next() {
    if (!this.viewer.picture) return;
    const index = this.options.findIndex(({ value }) => value === $("window").value);
    this.#choose(this.options[(index + 1) % this.options.length].value);
  }

  draw() {
    for (const name of ["level", "width"]) {
      if (document.activeElement !== $(name) && this.viewer.picture) $(name).value = round(this.viewer[name]);
    }
  }

  // Outside CT the same numbers may be all black on the next image. The choice then waits for one that it fits.
  #fits({ level, width, kind, ownWidth }) {
    const { picture, ownWindow } = this.viewer;
    if (kind !== picture.kind) return false;
    const overlaps = level - width / 2 < picture.high && level + width / 2 > picture.low;
    const isOnLikeScale = Math.abs(Math.log(ownWindow.width / ownWidth)) < Math.log(LIKE_SCALE);
    return kind === "CT" || (overlaps && isOnLikeScale);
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
    this.#choice = { value: TYPED, level, width, kind: picture.kind, ownWidth: this.viewer.ownWindow.width };
    $("window").value = TYPED;
  }
}

function round(value) {
  return Number(value.toPrecision(Math.abs(value) < 1000 ? 4 : 6));
}
