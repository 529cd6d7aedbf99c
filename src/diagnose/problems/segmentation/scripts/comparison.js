// Shows several readers' masks against each other, and makes their union or intersection the settler's mask.
import { $, element } from "../dom.js";
import { state, steps } from "../panels/base.js";
import { agreement, ALL, intersection, MIXED, ONLY, union } from "./combining.js";

// From the palette of Okabe and Ito, which people who are colour-blind tell apart.
const OF_ALL = [0, 158, 115];
const OF_MIXED = [240, 228, 66];
const OF_READERS = [[213, 94, 0], [86, 180, 233], [204, 121, 167], [0, 114, 178], [230, 159, 0], [255, 255, 255]];

export class Comparison {
  #masks = [];
  #map = null; // a Mask that holds their `agreement`
  #colours = [];
  #value = null; // the one class that is compared, if not all
  #bar = element("div", { id: "comparison", hidden: true });

  constructor(editor) {
    this.editor = editor;
    $("opinions").after(this.#bar);
  }

  get isOpen() {
    return Boolean(this.#map);
  }

  // Whether it lies over the picture, in place of the editor's mask.
  get isShowing() {
    return this.isOpen && this.editor.overlay.mask === this.#map;
  }

  // `reads` are the opinions that have a mask, and `pairs` have the Dice of each two.
  async open(reads, pairs) {
    const [map, ...masks] = await Promise.all(["", ...reads.map(({ mask }) => mask)].map((name) => this.editor.load(name)));
    const readers = reads.map(({ reader }) => reader);
    [this.#map, this.#masks] = [map, masks];
    this.#colours = [OF_ALL, OF_MIXED, ...readers.map((_, number) => OF_READERS[number % OF_READERS.length])];
    this.#fillMap(null);
    this.#bar.replaceChildren(this.#actions(), this.#legend(readers), this.#scores(readers, pairs));
    this.#bar.hidden = false;
  }

  close() {
    [this.#map, this.#masks] = [null, []];
    this.#bar.hidden = true;
    this.draw();
  }

  show(isWanted) {
    if (!this.isOpen || isWanted === this.isShowing) return;
    if (isWanted) this.editor.overlay.show(this.#map, this.#colours);
    else this.editor.overlay.show(this.editor.mask);
    steps.draw();
  }

  draw() {
    const { isShowing } = this;
    $("viewing").classList.toggle("comparing", isShowing);
    if (!this.isOpen) return;
    $("compare").ariaPressed = isShowing;
    for (const button of $("dice").children) button.ariaPressed = isShowing && Number(button.value) === this.#value;
  }

  #fillMap(value) {
    this.#value = value;
    this.#map.classes.assignValues(agreement(this.#masks, value));
    this.#map.classes.commit();
    this.#map.tell([[0, 0, 0], this.#map.shape.map((count) => count - 1)]);
  }

  #actions() {
    const taking = (name, combine, title) => {
      const onclick = () => steps.take(async () => this.#take(name, combine));
      return element("button", { id: `take-${name}`, title, onclick }, `Take the ${name}`);
    };
    const onclick = () => this.show(!this.isShowing);
    return element(
      "div",
      {},
      element("button", { id: "compare", onclick }, element("kbd", {}, ","), "Compare"),
      taking("union", union, "What any reader drew"),
      taking("intersection", intersection, "What all readers drew"),
    );
  }

  #take(name, combine) {
    const edit = this.editor.edit(`the ${name}`);
    edit.replace({ voxels: combine(this.#masks) });
    edit.finish();
    this.show(false);
  }

  #legend(readers) {
    const [all, mixed] = readers.length === 2 ? ["Both", "As different classes"] : ["All", "Some, or as different classes"];
    const entries = [[ALL, all], ...readers.map((reader, number) => [ONLY + number, `Only ${reader}`]), [MIXED, mixed]];
    return element("div", { id: "who-drew" }, ...entries.map(([value, text]) => {
      const swatch = element("i", {});
      swatch.style.background = `rgb(${this.#colours[value - 1]})`;
      return element("span", {}, swatch, text);
    }));
  }

  // A button for each class that anybody drew. It compares that class alone, and pressed again, all.
  #scores(readers, pairs) {
    const buttons = state.queue.classes.flatMap((name, index) => {
      const whose = ({ first, second }) => (pairs.length > 1 ? `${readers[first]} and ${readers[second]} ` : "");
      const scores = pairs.filter(({ dice }) => Object.hasOwn(dice, name)).map((pair) => whose(pair) + pair.dice[name].toFixed(2));
      const value = index + 1;
      const onclick = () => steps.take(async () => {
        this.#fillMap(this.isShowing && this.#value === value ? null : value);
        this.show(true);
      });
      const text = `${name}: Dice ${scores.join(", ")}`;
      return scores.length ? [element("button", { value, title: "Compare this class alone", onclick }, text)] : [];
    });
    return element("div", { id: "dice" }, ...buttons);
  }
}
