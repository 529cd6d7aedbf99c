// Turns the shapes of one slice into those of another, by blending their distances from the edge.
import { signedDistances } from "./distances.js";
import { floodSpans } from "./shapes.js";

const LEAST_OVERLAP = 0.5; // of the smaller piece. With less, the piece has moved
const REACH = 2; // pieces that do not touch are one structure within so many times the sum of their radii

// `ends` are two slices of 0 and 1. Returns a function that gives the slice at a `share` of the way between them.
export function morph(ends, width, aspect) {
  const blends = pairsOf(ends, width, aspect).map((pair) => blendOf(pair, aspect));
  const height = ends[0].length / width;
  return (share) => {
    const slice = ends[0].map((isInside, at) => isInside & ends[1][at]);
    for (const blend of blends) {
      blend(share, (x, y) => x >= 0 && y >= 0 && x < width && y < height && (slice[y * width + x] = 1));
    }
    return slice;
  };
}

// Pixels of one slice that belong together.
class Piece {
  xs = [];
  ys = [];

  get size() {
    return this.xs.length;
  }

  get centre() {
    const mean = (values) => Math.round(values.reduce((sum, value) => sum + value, 0) / values.length);
    return (this.found ??= { x: mean(this.xs), y: mean(this.ys) });
  }
}

// Each pair has its piece of either slice. One of them is empty where a structure begins or ends.
function pairsOf(ends, width, aspect) {
  const either = ends[0].map((isInside, at) => isInside | ends[1][at]);
  const pairs = [];
  for (let seed = either.indexOf(1); seed >= 0; seed = either.indexOf(1, seed)) {
    const pair = { pieces: [new Piece(), new Piece()], shared: 0 };
    for (const [y, first, last] of floodSpans(either, width, seed % width, Math.floor(seed / width))) {
      for (let x = first, at = y * width + first; x <= last; x += 1, at += 1) {
        pair.shared += ends[0][at] & ends[1][at];
        pair.pieces.forEach(({ xs, ys }, end) => ends[end][at] && (xs.push(x), ys.push(y)));
      }
    }
    pairs.push(pair);
  }
  return withLoneOnesJoined(pairs, aspect);
}

// A structure that runs aslant may not overlap itself on the two slices.
function withLoneOnesJoined(pairs, aspect) {
  const [onlyFirst, onlySecond] = [1, 0].map((lacking) => pairs.filter(({ pieces }) => !pieces[lacking].size));
  const radius = ({ size }) => Math.sqrt((size * aspect) / Math.PI);
  const gapOf = (one, other) => {
    const apart = Math.hypot(one.centre.x - other.centre.x, (one.centre.y - other.centre.y) * aspect);
    return apart / (radius(one) + radius(other));
  };
  const candidates = onlyFirst.flatMap((one) => onlySecond.flatMap((other) => {
    const gap = gapOf(one.pieces[0], other.pieces[1]);
    return gap <= REACH || pairs.length === 2 ? { one, other, gap } : [];
  }));
  const joined = new Set();
  for (const { one, other } of candidates.sort((near, far) => near.gap - far.gap)) {
    if (one.pieces[1].size || joined.has(other)) continue;
    one.pieces[1] = other.pieces[1];
    joined.add(other);
  }
  return pairs.filter((pair) => !joined.has(pair));
}

// Returns a function that visits the pair's pixels at a share of the way.
function blendOf({ pieces, shared }, aspect) {
  const hasMoved = shared < LEAST_OVERLAP * Math.min(...pieces.map(({ size }) => size));
  const anchors = pieces.map((piece) => (hasMoved ? piece.centre : { x: 0, y: 0 }));
  const [[left, width], [top, height]] = ["x", "y"].map((axis) => extentOf(pieces, anchors, axis));
  const fields = pieces.map(({ xs, ys, size }, end) => {
    const isInside = new Uint8Array(width * height);
    xs.forEach((x, index) => (isInside[(ys[index] - anchors[end].y - top) * width + x - anchors[end].x - left] = 1));
    return size ? signedDistances(isInside, width, aspect) : null;
  });
  const [first, second] = fields.map((field, end) => field ?? goneHalfway(fields[1 - end]));
  return (share, visit) => {
    const [x, y] = ["x", "y"].map((axis) => Math.round((1 - share) * anchors[0][axis] + share * anchors[1][axis]));
    for (let at = 0; at < first.length; at += 1) {
      const distance = (1 - share) * first[at] + share * second[at];
      if (distance > 0) visit(x + left + (at % width), y + top + Math.floor(at / width));
    }
  };
}

// Where both pieces begin about their anchors, and how far they reach, with a pixel to spare on each side.
function extentOf(pieces, anchors, axis) {
  let [least, most] = [Infinity, -Infinity];
  pieces.forEach((piece, end) => {
    for (const at of piece[`${axis}s`]) {
      least = Math.min(least, at - anchors[end][axis]);
      most = Math.max(most, at - anchors[end][axis]);
    }
  });
  return [least - 1, most - least + 3];
}

// The distances to blend with, so that a piece without a partner shrinks to nothing at half of the way.
function goneHalfway(field) {
  const depth = field.reduce((deepest, distance) => Math.max(deepest, distance));
  return field.map((distance) => distance - 2 * depth);
}
