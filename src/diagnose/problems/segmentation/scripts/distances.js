const FAR = 1e12; // a squared distance beyond any slice

// Returns each pixel's distance from the edge of a shape: above 0 inside it, and below 0 outside. It is in widths of a
// pixel, whose height is `aspect`.
export function signedDistances(isInside, width, aspect) {
  const [inwards, outwards] = [0, 1].map((side) => squaredDistances(isInside, side, width, aspect));
  const toEdge = Math.min(1, aspect) / 2; // the distances are between centres
  return inwards.map((squared, at) => (isInside[at] ? Math.sqrt(squared) - toEdge : toEdge - Math.sqrt(outwards[at])));
}

// To the nearest pixel that has the value `wanted`.
function squaredDistances(values, wanted, width, aspect) {
  const distances = new Float64Array(values.length).map((_, at) => (values[at] === wanted ? 0 : FAR));
  const height = values.length / width;
  for (let x = 0; x < width; x += 1) spread(distances, x, width, height, aspect ** 2);
  for (let y = 0; y < height; y += 1) spread(distances, y * width, 1, width, 1);
  return distances;
}

// Along one line, as the lower envelope of parabolas (Felzenszwalb and Huttenlocher, Theory of Computing 8, 2012).
function spread(distances, start, step, count, weight) {
  const line = new Float64Array(count).map((_, at) => distances[start + at * step]);
  const crossing = (one, other) => ((line[other] - line[one]) / weight + other ** 2 - one ** 2) / (2 * (other - one));
  const [lowest, from] = [[0], [-Infinity]]; // the parabolas of the envelope, and where each begins
  for (let at = 1; at < count; at += 1) {
    while (crossing(lowest.at(-1), at) <= from.at(-1)) {
      lowest.pop();
      from.pop();
    }
    from.push(crossing(lowest.at(-1), at));
    lowest.push(at);
  }
  for (let at = 0, index = 0; at < count; at += 1) {
    while (from[index + 1] < at) index += 1;
    distances[start + at * step] = line[lowest[index]] + weight * (at - lowest[index]) ** 2;
  }
}
