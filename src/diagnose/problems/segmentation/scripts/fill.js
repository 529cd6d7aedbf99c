import { MaskTool } from "./addition.js";
import { floodSpans } from "./shapes.js";

// Gives the class to the area under a click, as far as the mask has the same value there.
export class Fill extends MaskTool {
  name = "Fill";
  key = "k";
  cursor = "cell";
  #pressed = null;

  down(point) {
    this.#pressed = point;
  }

  // Not before, as the press may be the start of a pinch.
  up() {
    const { mask } = this.editor;
    if (!mask) return;
    const { place } = this.#pressed;
    const [x, y] = [Math.floor(this.#pressed.x), Math.floor(this.#pressed.y)];
    const { width, height } = mask.sizeOf(place);
    if (x < 0 || y < 0 || x >= width || y >= height) return;
    const edit = this.editor.edit("the fill");
    edit.paint(place, floodSpans(mask.read(place), width, x, y), this.valueAt(this.#pressed));
    edit.finish();
  }
}
