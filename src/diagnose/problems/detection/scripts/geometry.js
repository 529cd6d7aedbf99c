// A box is { name, corners }: its class, and [left, top, right, bottom] in the image's pixels. It is never changed.
// A `size` is the image's [width, height], and a `point` is one of viewer/tool.js.
// Distances are in the screen's pixels.
const ON_THE_LINE = 3;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const scalesOf = ({ scale, aspect }) => [scale, scale * aspect];
const areaOf = ([left, top, right, bottom]) => Math.max(right - left, 0) * Math.max(bottom - top, 0);

export const textOf = ({ name, corners }) => JSON.stringify([name, corners]);

export function areSame(boxes, others) {
  const textOfAll = (all) => all.map(textOf).sort().join();
  return textOfAll(boxes) === textOfAll(others);
}

// The intersection over union.
export function overlap({ corners: one }, { corners: other }) {
  const shared = areaOf(one.map((edge, index) => (index < 2 ? Math.max : Math.min)(edge, other[index])));
  return shared / (areaOf(one) + areaOf(other) - shared);
}

export function distance(from, to) {
  const [across, down] = scalesOf(to);
  return Math.hypot((to.x - from.x) * across, (to.y - from.y) * down);
}

export function shorterSide([left, top, right, bottom], point) {
  const [across, down] = scalesOf(point);
  return Math.min((right - left) * across, (bottom - top) * down);
}

// How far the point is outside each edge. That is negative on the box's side of it.
function beyondEdges([left, top, right, bottom], point) {
  const [across, down] = scalesOf(point);
  return [(left - point.x) * across, (top - point.y) * down, (point.x - right) * across, (point.y - bottom) * down];
}

// The boxes that a tap could mean, the likeliest first: one whose line it is on, then those around it, then those
// within `reach`. Among equals, a small box that has the point near its middle goes before a large one.
export function boxesAt(boxes, point, reach) {
  const ranked = boxes.map((box) => {
    const [left, top, right, bottom] = beyondEdges(box.corners, point);
    const outside = Math.max(left, top, right, bottom);
    const isOnLine = point.pointerType !== "touch" && Math.abs(outside) <= ON_THE_LINE;
    const farthestCorner = Math.hypot(Math.min(left, right), Math.min(top, bottom));
    return { box, outside, rank: isOnLine ? 0 : outside <= 0 ? 1 : 2, farthestCorner };
  });
  const near = ranked.filter(({ outside }) => outside <= reach);
  near.sort((one, other) => one.rank - other.rank || one.farthestCorner - other.farthestCorner);
  return near.map(({ box }) => box);
}

// The edges that a press takes hold of, as places in `corners`: two at a corner, and none inside, where it moves
// the box. It is null beyond `reach`. The middle of a small box always moves it.
export function gripAt(corners, point, reach) {
  const beyond = beyondEdges(corners, point);
  if (Math.max(...beyond) > reach) return null;
  const sideAlong = (edge) => -beyond[edge] - beyond[(edge + 2) % 4];
  return [0, 1, 2, 3].filter((edge) => beyond[edge] >= -Math.min(reach, sideAlong(edge) / 4));
}

// The corners in their order, within the image.
function tidied([x, y, otherX, otherY], size) {
  const ordered = [Math.min(x, otherX), Math.min(y, otherY), Math.max(x, otherX), Math.max(y, otherY)];
  return ordered.map((edge, index) => Math.round(100 * clamp(edge, 0, size[index % 2])) / 100);
}

// What a reader draws lies on the edges of pixels.
export const spanned = (from, to, size) => tidied([from.x, from.y, to.x, to.y].map(Math.round), size);

// The gripped edges go as far as the pointer, so they do not jump under a finger. They may pass the others.
export function resized(corners, grip, from, to, size) {
  const shifts = [to.x - from.x, to.y - from.y];
  const shifted = corners.map((edge, index) => (grip.includes(index) ? Math.round(edge + shifts[index % 2]) : edge));
  return tidied(shifted, size);
}

// The box keeps its size, and stops at the image's edge.
export function moved(corners, from, to, size) {
  const wanted = [to.x - from.x, to.y - from.y].map(Math.round);
  const shifts = wanted.map((shift, axis) => clamp(shift, -corners[axis], size[axis] - corners[axis + 2]));
  return tidied(corners.map((edge, index) => edge + shifts[index % 2]), size);
}
