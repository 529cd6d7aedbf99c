import { showNotice } from "../dom.js";
import { History } from "../drawing/history.js";
import { compare } from "./rivals.js";

const MOST_BOXES = 2000; // as in boxes.py

// The boxes of the image on screen, and the edits that can be made to them.
export class BoxDrawing {
  history = new History();
  size = null; // the image's [width, height]. It is null until the boxes are on screen
  source = null; // what the reader started from: { title, boxes, isDraft }
  boxes = [];
  rivals = []; // in a dispute, each reader's { reader, boxes }
  differences = compare([], []);
  selected = null;
  className = null; // of the next box
  isHidden = false;
  onChange = () => {}; // called after any change of the above

  get isOpen() {
    return this.size !== null;
  }

  get isEdited() {
    return this.isOpen && this.boxes !== this.source.boxes;
  }

  open({ size, source, unsaved, rivals }) {
    Object.assign(this, { size, rivals });
    this.#become({ source, boxes: unsaved ?? source.boxes });
  }

  close() {
    Object.assign(this, { size: null, rivals: [] });
    this.history.clear();
    this.#become({ source: null, boxes: [] });
  }

  select(box) {
    Object.assign(this, { selected: box ?? null, isHidden: false });
    this.onChange();
  }

  // Goes through the boxes from the top down, or with -1 back.
  selectNext(by) {
    const boxes = this.boxes.toSorted((one, other) => one.corners[1] - other.corners[1]);
    const place = this.selected ? boxes.indexOf(this.selected) + by : Math.min(by, 0);
    this.select(boxes.at(place % boxes.length));
  }

  // Nothing stays selected that cannot be seen.
  toggleHidden() {
    Object.assign(this, { selected: null, isHidden: !this.isHidden });
    this.onChange();
  }

  // The new box is not selected, or the key for the next box's class would change its own.
  add(box) {
    if (this.boxes.length < MOST_BOXES) this.#edit("the new box", { boxes: [...this.boxes, box] });
    else showNotice(`An image takes up to ${MOST_BOXES.toLocaleString("en")} boxes.`);
  }

  remove(box) {
    this.#edit("the deletion", { boxes: this.boxes.filter((each) => each !== box) });
  }

  removeAll() {
    if (this.boxes.length) this.#edit("the deletion of all boxes", { boxes: [] });
  }

  // `changes` has the selected box's new name or corners.
  change(editName, changes) {
    const selected = { ...this.selected, ...changes };
    this.#edit(editName, { boxes: this.boxes.map((box) => (box === this.selected ? selected : box)), selected });
  }

  // Starts anew from other boxes. Where the reader has made edits, Undo brings those back.
  take(source) {
    const taken = { source, boxes: source.boxes };
    if (this.isEdited || this.history.latest) this.#edit("the new start", taken);
    else this.#become(taken);
  }

  #edit(name, changes) {
    const before = { source: this.source, boxes: this.boxes };
    const after = { source: this.source, ...changes };
    this.#become(after);
    const redo = () => this.#become({ ...after, selected: null });
    this.history.add({ name, undo: () => this.#become(before), redo });
  }

  #become({ source, boxes, selected = null }) {
    Object.assign(this, { source, boxes, selected, isHidden: false, differences: compare(boxes, this.rivals) });
    this.onChange();
  }
}
