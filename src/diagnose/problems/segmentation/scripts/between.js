import { counted, showNotice } from "../dom.js";
import { stage } from "../panels/base.js";
import { Addition } from "./addition.js";
import { byHandIn, filledInIn, GIVEN, isByHand } from "./edit.js";
import { UNJUDGED } from "./mask.js";
import { morph } from "./morph.js";

// Fills in each class between the slices that the reader has drawn it on, in the plane on screen. It takes only
// background that the reader has not set, and replaces its own earlier work.
export class Between extends Addition {
  controls(panel) {
    this.button = panel.button(";", "Fill between slices", () => this.#fill(), { id: "between" });
    return [this.button];
  }

  draw() {
    this.button.hidden = !this.editor.mask?.origins;
  }

  #fill() {
    const { editor } = this;
    stage.panes.strokes.settle();
    const { mask, place, source } = editor;
    if (!mask?.origins || !place || stage.panes.strokes.isLocked) return;
    const { plane } = place;
    const gaps = gapsBetween(drawnSlices(mask, plane, source.isDraft));
    if (!gaps.length) return showNotice("First draw a class on two slices that have others between them.");
    const edit = editor.edit("the filling between slices", { byMachine: true, origin: filledInIn(mask, plane) });
    for (const gap of gaps) fillGap(edit, plane, gap, stage.panes.viewer.picture.aspect);
    const slices = new Set(gaps.flatMap(({ first, last }) => numbersBetween(first, last)));
    const hasChanged = edit.finish();
    showNotice(hasChanged ? `Filled in ${counted(slices.size, "slice")}.` : "There is nothing more to fill in.");
  }
}

const numbersBetween = (first, last) => Array.from({ length: last - first - 1 }, (_, index) => first + 1 + index);

// Returns the slices of each class that a reader has drawn or corrected. Those of a saved mask count as drawn.
function drawnSlices(mask, plane, isDraft) {
  const [byHand, byClass] = [byHandIn(mask, plane), new Map()];
  for (const slice of mask.slicesWith(plane)) {
    const [values, origins] = [mask.voxels, mask.origins.values].map((each) => mask.read({ plane, slice }, each));
    const [isHeld, isDrawn] = [new Uint8Array(UNJUDGED + 1), new Uint8Array(UNJUDGED + 1)];
    for (let at = 0; at < values.length; at += 1) {
      isHeld[values[at]] = 1;
      if (origins[at] === byHand || (values[at] && origins[at] === GIVEN && !isDraft)) isDrawn[values[at]] = 1;
    }
    const hasErasing = isDrawn[0];
    for (let value = 1; value < UNJUDGED; value += 1) {
      if (isHeld[value] && (isDrawn[value] || hasErasing)) byClass.set(value, [...(byClass.get(value) ?? []), slice]);
    }
  }
  return byClass;
}

// Each gap has the `first` and the `last` slice around it, and the `classes` that are drawn on those and not between.
function gapsBetween(byClass) {
  const gaps = new Map();
  for (const [value, slices] of byClass) {
    slices.slice(1).forEach((last, index) => {
      const [first, key] = [slices[index], `${slices[index]} ${last}`];
      if (last - first > 1) gaps.set(key, { first, last, classes: [...(gaps.get(key)?.classes ?? []), value] });
    });
  }
  return [...gaps.values()];
}

function fillGap(edit, plane, { first, last, classes }, aspect) {
  const { mask } = edit;
  const { width } = mask.sizeOf({ plane, slice: first });
  const ends = [first, last].map((slice) => mask.read({ plane, slice }));
  const morphOf = (some) => morph(ends.map((values) => values.map((value) => some.includes(value))), width, aspect);
  const sizeOf = (wanted) => ends[0].reduce((size, value) => size + (value === wanted), 0);
  classes.sort((one, other) => sizeOf(one) - sizeOf(other)); // where two claim a voxel, the smaller keeps its shape
  const shapes = classes.map((value) => morphOf([value]));
  const together = classes.length > 1 && morphOf(classes);
  const [start, end] = [first, last].map((slice) => depthOf(mask, plane, slice));
  for (const slice of numbersBetween(first, last)) {
    const share = (depthOf(mask, plane, slice) - start) / (end - start);
    const [values, origins] = [mask.voxels, mask.origins.values].map((each) => mask.read({ plane, slice }, each));
    const isFree = (at) => !values[at] && !isByHand(origins[at]);
    for (let at = 0; at < values.length; at += 1) {
      if (origins[at] === edit.origin && classes.includes(values[at])) values[at] = 0;
    }
    classes.forEach((value, index) => {
      const isInside = shapes[index](share);
      for (let at = 0; at < values.length; at += 1) if (isInside[at] && isFree(at)) values[at] = value;
    });
    if (together) closeSeams(values, width, classes, together(share).map((isInside, at) => isInside && isFree(at)));
    edit.write({ plane, slice }, values);
  }
}

// Where a slice lies along its stack, whose steps may be uneven.
function depthOf(mask, plane, slice) {
  const [frame] = mask.voxelAt({ plane, slice }, 0, 0);
  return mask.header.grid.offsets?.[frame] ?? slice;
}

// Classes that touch on both slices must not part between them. So they grow into the `seams`, the nearest first.
function closeSeams(values, width, classes, seams) {
  const front = [];
  values.forEach((value, at) => value && classes.includes(value) && front.push(at));
  for (const at of front) {
    const x = at % width;
    for (const next of [at - width, at + width, x > 0 ? at - 1 : at, x < width - 1 ? at + 1 : at]) {
      if (!seams[next]) continue;
      [seams[next], values[next]] = [0, values[at]];
      front.push(next);
    }
  }
}
