// A voxel's origin: it came with the mask or from a model, it was filled in between the slices of one of the three
// planes, or the reader set it in one of them.
export const GIVEN = 0;
const [FILLED_IN, BY_HAND] = [1, 4];
export const filledInIn = (mask, plane) => FILLED_IN + mask.planes.indexOf(mask.planeOf(plane));
export const byHandIn = (mask, plane) => BY_HAND + mask.planes.indexOf(mask.planeOf(plane));
export const isByHand = (origin) => origin >= BY_HAND;

// Changes to a mask that are undone as one. They are on screen at once. Get one from `Editor.edit`.
export class MaskEdit {
  #places = new Map();
  #box = null; // around all that it has changed

  // `origin` is that of the voxels that it sets, if they are not the reader's own. `onFinish` is given the step.
  constructor(mask, origin, onFinish) {
    Object.assign(this, { mask, origin, onFinish });
  }

  // Sets spans of a slice, each [y, first x, last x]. What lies outside the slice is left out.
  paint(place, spans, value) {
    const { mask } = this;
    const { width, height, start, down, across } = mask.sizeOf(place);
    const origin = this.origin ?? byHandIn(mask, place.plane);
    let [left, top, right, bottom] = [width, height, -1, -1];
    for (const [y, from, to] of spans) {
      const [first, last] = [Math.max(0, from), Math.min(width - 1, to)];
      if (y < 0 || y >= height || first > last) continue;
      const at = start + y * down + first * across;
      mask.classes.fill(at, across, last - first + 1, value);
      mask.origins?.fill(at, across, last - first + 1, origin);
      [left, right] = [Math.min(left, first), Math.max(right, last)];
      [top, bottom] = [Math.min(top, y), Math.max(bottom, y)];
    }
    if (right < 0) return;
    this.#places.set(`${place.plane} ${place.slice}`, place);
    this.#show([mask.voxelAt(place, left, top), mask.voxelAt(place, right, bottom)]);
  }

  // Gives a slice these values, which are as `Mask.read` returns them.
  write(place, values) {
    const { width, height } = this.mask.sizeOf(place);
    const [present, spans] = [this.mask.read(place), new Map()];
    for (let y = 0, row = 0; y < height; y += 1, row += width) {
      for (let x = 0; x < width; x += 1) {
        const value = values[row + x];
        if (value === present[row + x]) continue;
        const first = x;
        while (x + 1 < width && values[row + x + 1] === value && present[row + x + 1] !== value) x += 1;
        if (!spans.has(value)) spans.set(value, []);
        spans.get(value).push([y, first, x]);
      }
    }
    for (const [value, some] of spans) this.paint(place, some, value);
  }

  // Gives it all the `voxels` of another mask on the same grid.
  replace({ voxels }) {
    this.mask.classes.assignValues(voxels);
    this.#changeAll();
  }

  // The same, from what `Layer.blocks` once were.
  restore(blocks) {
    this.mask.classes.assign(blocks);
    this.#changeAll();
  }

  // Returns whether any voxel has changed. If none has, there is nothing to undo.
  finish() {
    const { mask } = this;
    const [changes, box] = [mask.classes.commit(), this.#box];
    if (!changes.length) {
      mask.origins?.revert();
      return false;
    }
    const originChanges = mask.origins?.commit();
    const goTo = (side) => {
      mask.classes.apply(changes, side);
      mask.origins?.apply(originChanges, side);
      mask.tell(box);
    };
    this.onFinish({ places: [...this.#places.values()], undo: () => goTo("before"), redo: () => goTo("after") });
    return true;
  }

  cancel() {
    this.mask.classes.revert();
    this.mask.origins?.revert();
    if (this.#box) this.mask.tell(this.#box);
  }

  #changeAll() {
    const { origins, shape } = this.mask;
    origins?.forEachRun((start, length) => origins.fill(start, 1, length, GIVEN));
    this.#show([[0, 0, 0], shape.map((count) => count - 1)]);
  }

  #show(corners) {
    this.#box = boxAround([...(this.#box ?? []), ...corners]);
    this.mask.tell(corners);
  }
}

function boxAround(voxels) {
  return [Math.min, Math.max].map((extreme) => [0, 1, 2].map((axis) => extreme(...voxels.map((voxel) => voxel[axis]))));
}
