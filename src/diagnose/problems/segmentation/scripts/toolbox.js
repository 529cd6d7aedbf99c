import { $, element } from "../dom.js";
import { state, steps } from "../panels/base.js";
import { Addition, MaskTool } from "./addition.js";

const KEYED_CLASSES = 9;
const FIRST_OPACITY = 45;

// With it the pointer pans, as on any other page.
export class Move extends MaskTool {
  name = "Move";
  draws = false;
}

// The buttons that choose a tool and a class.
export class Toolbox extends Addition {
  #toolButtons = [];
  #classButtons = [];

  // The first of the `tools` is chosen at first, and by a class's key while the tool is one that draws no class.
  constructor(editor, tools) {
    super(editor);
    this.tools = tools;
  }

  controls(panel) {
    const { editor, tools } = this;
    const { classes, colours } = state.queue;
    const classButton = (name, value) => {
      const button = panel.button(value <= KEYED_CLASSES ? String(value) : null, name, () => this.#choose(value));
      const swatch = element("i", {});
      if (value) swatch.style.background = `rgb(${colours[value - 1]})`;
      button.firstChild.after(swatch);
      return button;
    };
    // The classes may have changed their order.
    if (editor.value) editor.value = classes.indexOf(this.classes?.[editor.value - 1]) + 1 || 1;
    this.classes = classes;
    this.#toolButtons = tools.map((tool) => panel.button(tool.key, tool.name, () => editor.use(tool)));
    this.#classButtons = ["Background", ...classes].map(classButton);
    panel.keys.escape = () => editor.tool?.escape();
    const [background, ...others] = this.#classButtons;
    return [
      element("div", { id: "mask-tools", className: "tools" }, ...this.#toolButtons),
      element("div", { id: "legend", className: "tools" }, ...others, background),
    ];
  }

  afterImage() {
    if (!this.editor.tool) this.editor.use(this.tools[0]);
  }

  draw() {
    const { tool, value } = this.editor;
    this.#toolButtons.forEach((button, index) => (button.ariaPressed = this.tools[index] === tool));
    this.#classButtons.forEach((button, index) => (button.ariaPressed = index === value));
  }

  #choose(value) {
    const { editor } = this;
    editor.value = value;
    if (!editor.tool?.draws || editor.tool.valueAt({}) !== value) editor.use(this.tools[0]);
    steps.draw();
  }
}

export class Opacity extends Addition {
  // At its least the mask can still be seen, as one that is hidden cannot be accepted.
  #slider = element("input", { id: "opacity", type: "range", min: 10, max: 100, step: 5 });

  controls(panel) {
    const { overlay } = this.editor;
    const slider = Object.assign(this.#slider, { value: localStorage.getItem("opacity") ?? FIRST_OPACITY });
    const apply = () => $("stage").style.setProperty("--opacity", `${slider.value}%`);
    slider.oninput = () => {
      localStorage.setItem("opacity", slider.value);
      overlay.hide(false);
      apply();
    };
    slider.onchange = () => slider.blur();
    apply();
    const toggle = () => (overlay.hide(!overlay.isHidden), steps.draw());
    this.button = panel.button("t", "Hide or show", toggle, { id: "hide-mask" });
    return [this.button, element("label", {}, "Opacity", slider)];
  }

  draw() {
    this.button.ariaPressed = this.editor.overlay.isHidden;
  }
}
