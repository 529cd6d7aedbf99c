import { Tool } from "../viewer/tool.js";

// A part of the mask panel, in a file of its own. It is listed in panel.js, which calls these methods.
export class Addition extends Tool {
  constructor(editor) {
    super();
    this.editor = editor;
  }

  // Returns its elements. Make buttons with `panel.button`. It is called again for each queue.
  controls(panel) {
    return [];
  }

  // Brings them up to date, after each step and each edit.
  draw() {}

  // The mask is about to go, or to give way to another stored one.
  beforeImage() {}

  // The image and `editor.mask` are on screen.
  afterImage() {}

  // Returns whether it takes this press of Enter for itself, so that no answer is given.
  confirm() {
    return false;
  }
}

// One that has a button among the tools, and gets the pointer while it is chosen.
export class MaskTool extends Addition {
  name = ""; // on its button
  key = null;
  draws = true; // or else the pointer pans
  history = null; // of a shape that is under way. Undo takes its steps back first

  // What Esc does.
  escape() {}

  // What a press at that point is to draw.
  valueAt({ isEraser }) {
    return isEraser ? 0 : this.editor.value;
  }
}
