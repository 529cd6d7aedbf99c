import { Layer } from "./layer.js";

export const UNJUDGED = 255;

// An item's whole mask, on the image's own grid. A voxel is 0, a class from 1 on, or UNJUDGED. A `place` is
// { plane, slice }, and x and y are a pixel of that slice as it is shown. Change it through `Editor.edit`.
export class Mask {
  #listeners = [];

  // Reads what `page/drawn.py` writes: the length of a JSON header, that header, and runs.
  static unpack(buffer) {
    const length = new DataView(buffer).getUint32(0, true);
    const header = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)));
    const runs = new Uint32Array(buffer, 4 + length);
    return new Mask(header, runs.subarray(0, header.runs), runs.subarray(header.runs));
  }

  constructor(header, runs, originRuns) {
    const { grid: { shape }, planes, spacing } = header;
    const size = shape[0] * shape[1] * shape[2];
    Object.assign(this, { header, shape, planes, spacing, strides: [shape[1] * shape[2], shape[2], 1] });
    this.classes = new Layer(size, runs);
    this.voxels = this.classes.values; // by frame, row and column
    // How each voxel came to be, which filling between slices goes by. See edit.js.
    this.origins = planes.some(({ name }) => this.countOf(name) > 1) ? new Layer(size, originRuns) : null;
  }

  pack() {
    const [runs, originRuns] = [this.classes.runs, this.origins?.runs ?? []];
    const text = new TextEncoder().encode(JSON.stringify({ ...this.header, runs: runs.length }));
    const words = Math.ceil(text.length / 4);
    const packed = new Uint32Array(1 + words + runs.length + originRuns.length);
    const bytes = new Uint8Array(packed.buffer);
    packed[0] = 4 * words;
    bytes.fill(" ".charCodeAt(0), 4, 4 + 4 * words).set(text, 4);
    packed.set(runs, 1 + words);
    packed.set(originRuns, 1 + words + runs.length);
    return bytes;
  }

  // Calls `listener` whenever voxels change, also during a stroke, with two opposite corners of a box around them.
  onChange(listener) {
    this.#listeners.push(listener);
  }

  tell(box) {
    for (const listener of this.#listeners) listener(box);
  }

  // Its `axes` are the grid's for its slices, rows and columns, and its `flips` are -1 where one runs backwards.
  planeOf(name) {
    return this.planes.find((plane) => plane.name === name);
  }

  countOf(plane) {
    return this.shape[this.planeOf(plane).axes[0]];
  }

  // Also says where the slice lies in `voxels`: pixel (x, y) is at `start + y * down + x * across`.
  sizeOf(place) {
    const { axes, flips } = this.planeOf(place.plane);
    const start = this.voxelAt(place, 0, 0).reduce((sum, at, axis) => sum + at * this.strides[axis], 0);
    const [down, across] = [1, 2].map((side) => flips[side] * this.strides[axes[side]]);
    return { width: this.shape[axes[2]], height: this.shape[axes[1]], start, down, across };
  }

  // Returns [frame, row, column].
  voxelAt({ plane, slice }, x, y) {
    const { axes, flips } = this.planeOf(plane);
    const voxel = [];
    [slice, y, x].forEach((at, side) => (voxel[axes[side]] = flips[side] > 0 ? at : this.shape[axes[side]] - 1 - at));
    return voxel;
  }

  // The reverse: where a plane shows that voxel.
  pixelOf(plane, voxel) {
    const { axes, flips } = this.planeOf(plane);
    const shownAt = (axis, side) => (flips[side] > 0 ? voxel[axis] : this.shape[axis] - 1 - voxel[axis]);
    const [slice, y, x] = axes.map(shownAt);
    return { slice, y, x };
  }

  // Returns a copy of a slice, row by row as it is shown.
  read(place, values = this.voxels) {
    const { width, height, start, down, across } = this.sizeOf(place);
    const slice = new Uint8Array(width * height);
    for (let y = 0; y < height; y += 1) {
      const [from, to] = [start + y * down, y * width];
      if (across === 1) slice.set(values.subarray(from, from + width), to); // far quicker, for a large picture
      else for (let x = 0; x < width; x += 1) slice[to + x] = values[from + x * across];
    }
    return slice;
  }

  // Returns the numbers of the slices that have an outline, in order.
  slicesWith(plane) {
    const { axes: [axis], flips: [flip] } = this.planeOf(plane);
    const [stride, count] = [this.strides[axis], this.shape[axis]];
    const isOutlined = new Uint8Array(count);
    this.classes.forEachRun((start, length, value) => {
      if (value === UNJUDGED) return;
      const first = Math.floor(start / stride);
      const last = Math.min(Math.floor((start + length - 1) / stride), first + count - 1);
      for (let at = first; at <= last; at += 1) isOutlined[at % count] = 1;
    });
    if (flip < 0) isOutlined.reverse();
    return [...isOutlined.keys()].filter((slice) => isOutlined[slice]);
  }
}
