// Follows poolmap.js in the audit's page.
const MOST_CIRCLED = 300;
const { points, classes } = JSON.parse(document.getElementById("points").textContent);
const pictureOf = (point) => make("img", { src: point.picture, alt: point.path });

function listCircled(circled) {
  const tiles = circled.slice(0, MOST_CIRCLED).map((point) => make("figure", {}, {}, pictureOf(point), make("figcaption", {}, {}, describe(point))));
  const rest = circled.length > MOST_CIRCLED ? ` These are the first ${MOST_CIRCLED}.` : "";
  document.getElementById("circled-count").textContent = circled.length ? `${circled.length} circled.${rest}` : "";
  document.getElementById("circled").replaceChildren(...tiles);
}

new PoolMap(document.getElementById("map"), points, { classes, pictureOf, onCircle: listCircled });
