// Turns shapes into spans of pixels, each [y, first x, last x]. A pixel belongs to a shape if its centre does.

const spanOf = (y, left, right) => [y, Math.ceil(left - 0.5), Math.floor(right - 0.5)];

// What a round brush covers on its way between two points. The `radius` is in widths of a pixel, and `aspect` is a
// pixel's height over its width.
export function strokeSpans(from, to, radius, aspect) {
  const ends = [from, to].map(({ x, y }) => ({ x, y: y * aspect }));
  const spans = radius < Math.hypot(1, aspect) / 2 ? pathSpans(from, to) : []; // it may reach no centre
  const [top, bottom] = [Math.min(from.y, to.y) - radius / aspect, Math.max(from.y, to.y) + radius / aspect];
  for (let y = Math.ceil(top - 0.5); y + 0.5 <= bottom; y += 1) {
    const height = (y + 0.5) * aspect;
    const edges = [...ends.flatMap((end) => discEdges(end, radius, height)), ...bandEdges(...ends, radius, height)];
    if (edges.length) spans.push(spanOf(y, Math.min(...edges), Math.max(...edges)));
  }
  return spans;
}

function discEdges({ x, y }, radius, height) {
  const reach = Math.sqrt(radius ** 2 - (height - y) ** 2);
  return reach >= 0 ? [x - reach, x + reach] : [];
}

// Where the two straight sides of the stroke cross that height.
function bandEdges(from, to, radius, height) {
  const [across, down] = [to.x - from.x, to.y - from.y];
  const reach = radius / Math.hypot(across, down);
  return [reach, -reach].flatMap((side) => {
    const share = (height - from.y - side * across) / down;
    return share >= 0 && share <= 1 ? [from.x - side * down + share * across] : [];
  });
}

// The pixels that a line passes through. They touch by their sides, so a fill cannot leak between them.
function pathSpans(from, to) {
  const [upper, lower] = from.y <= to.y ? [from, to] : [to, from];
  const xAt = (y) => upper.x + ((y - upper.y) * (lower.x - upper.x)) / (lower.y - upper.y);
  const spans = [];
  for (let y = Math.floor(upper.y); y <= lower.y; y += 1) {
    const edges = [y <= upper.y ? upper.x : xAt(y), y + 1 >= lower.y ? lower.x : xAt(y + 1)];
    spans.push([y, Math.floor(Math.min(...edges)), Math.floor(Math.max(...edges))]);
  }
  return spans;
}

// The inside of a polygon, on a slice of that `height`. Where its outline laps over itself, that is inside too.
export function polygonSpans(corners, height) {
  const crossings = Array.from({ length: height }, () => []);
  corners.forEach((from, index) => {
    const to = corners[(index + 1) % corners.length];
    const bottom = Math.min(height, Math.max(from.y, to.y));
    for (let y = Math.max(0, Math.ceil(Math.min(from.y, to.y) - 0.5)); y + 0.5 < bottom; y += 1) {
      const x = from.x + ((y + 0.5 - from.y) * (to.x - from.x)) / (to.y - from.y);
      crossings[y].push({ x, turn: Math.sign(to.y - from.y) });
    }
  });
  return crossings.flatMap((row, y) => {
    let winding = 0;
    row.sort((one, other) => one.x - other.x);
    return row.flatMap(({ x, turn }, index) => ((winding += turn) ? [spanOf(y, x, row[index + 1].x)] : []));
  });
}

// The pixels that have the value of pixel (x, y), and are joined to it by their sides. It overwrites them in `values`.
export function floodSpans(values, width, x, y) {
  const wanted = values[y * width + x];
  const [seeds, spans] = [[y * width + x], []];
  while (seeds.length) {
    const seed = seeds.pop();
    if (values[seed] !== wanted) continue;
    const row = seed - (seed % width);
    let [first, last] = [seed, seed];
    while (first > row && values[first - 1] === wanted) first -= 1;
    while (last < row + width - 1 && values[last + 1] === wanted) last += 1;
    values.fill(wanted ? 0 : 1, first, last + 1);
    spans.push([row / width, first - row, last - row]);
    for (const step of [-width, width]) {
      if (row + step < 0 || row + step >= values.length) continue;
      for (let at = first + step; at <= last + step; at += 1) {
        if (values[at] === wanted && (at === first + step || values[at - 1] !== wanted)) seeds.push(at);
      }
    }
  }
  return spans;
}
