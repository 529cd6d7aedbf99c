import { $, element } from "../dom.js";

const OWN = "own";
const TYPED = "typed";
const LIKE_SCALE = 3; // the most by which the widths of two images' own windows may differ

// The window's controls, which act on the active pane. What the reader chooses for a channel holds for that channel of
// the next images too, where it can mean the same.
export class Windows {
  #choices = new Map(); // by the name of the channel
  #chosen = new Map(); // the value of the menu for each pane

  constructor(panes) {
    this.panes = panes;
    panes.onChange(() => this.draw());
    panes.onDragWindow = () => this.#keepAsTyped();
    for (const field of [$("level"), $("width")]) {
      field.addEventListener("input", () => {
        if (!($("width").valueAsNumber > 0)) return;
        this.viewer.setWindow($("level").valueAsNumber, $("width").valueAsNumber);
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
    $("drag-window").onclick = () => ($("drag-window").ariaPressed = panes.dragsWindow = !panes.dragsWindow);
  }

  get viewer() {
    return this.panes.viewer;
  }

  // Call when a new item is on screen.
  show() {
    for (const pane of this.panes.withPictures) {
      const choice = this.#choices.get(pane.channel.name) ?? { value: OWN };
      const options = optionsOf(pane.viewer);
      const isTypedToFit = choice.value === TYPED && fits(choice, pane.viewer);
      this.#apply(pane, isTypedToFit ? choice : options.find(({ value }) => value === choice.value) ?? options[0]);
    }
    this.showActive();
  }

  // Call when another pane has become the active one.
  showActive() {
    const { active, all } = this.panes;
    if (!active.stack) return;
    this.options = optionsOf(active.viewer);
    const typed = element("option", { value: TYPED, hidden: true }, "Your own window");
    const whose = all.length > 1 ? `${active.name}: ` : "";
    $("window").replaceChildren(...this.options.map(({ value, text }) => element("option", { value }, whose + text)), typed);
    $("window").value = this.#chosen.get(active);
    this.draw();
  }

  reset() {
    this.#choices.clear();
    this.show();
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

  #choose(value) {
    const { active } = this.panes;
    if (!active.stack) return;
    this.#choices.set(active.channel.name, { value });
    this.#apply(active, this.options.find((option) => option.value === value));
    $("window").value = value;
  }

  #apply(pane, { value, level, width }) {
    this.#chosen.set(pane, value);
    pane.viewer.setWindow(level, width);
  }

  #keepAsTyped() {
    const { active } = this.panes;
    const { level, width, picture } = active.viewer;
    if (!picture) return;
    this.#choices.set(active.channel.name, { value: TYPED, level, width, kind: picture.kind, ownWidth: active.viewer.ownWindow.width });
    this.#chosen.set(active, ($("window").value = TYPED));
  }
}

// The picture's own window comes first.
function optionsOf({ picture: { windows, presets }, ownWindow: own }) {
  const named = (value, name, { level, width }) => ({ value, level, width, text: `${name} (${round(level)} / ${round(width)})` });
  const title = (name) => name[0].toUpperCase() + name.slice(1).replace("-", " ");
  const isOwn = ({ level, width }) => Math.abs(level - own.level) + Math.abs(width - own.width) < 1e-3;
  return [
    named(OWN, windows.find(isOwn)?.name || "Default", own),
    ...windows.flatMap((window, index) => (isOwn(window) ? [] : named(`file ${index}`, window.name || `The file's window ${index + 1}`, window))),
    ...presets.map((preset) => named(preset.name, title(preset.name), preset)),
  ];
}

// Outside CT the same numbers may be all black on the next image. The choice then waits for one that it fits.
function fits({ level, width, kind, ownWidth }, { picture, ownWindow }) {
  if (kind !== picture.kind) return false;
  const overlaps = level - width / 2 < picture.high && level + width / 2 > picture.low;
  const isOnLikeScale = Math.abs(Math.log(ownWindow.width / ownWidth)) < Math.log(LIKE_SCALE);
  return kind === "CT" || (overlaps && isOnLikeScale);
}

function round(value) {
  return Number(value.toPrecision(Math.abs(value) < 1000 ? 4 : 6));
}
