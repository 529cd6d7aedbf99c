// The help that a reader may ask for: the project's guide, and the model's guess with its reasons.
import { ask, thumbnail } from "./api.js";
import { $, element, percent, withCode } from "./dom.js";
import { partButton } from "./key_parts.js";
import { stage, state } from "./state.js";
import { words } from "./words.js";

const TITLES = { ood: "Not for this task (OOD)", skip: "Skip" };

const help = (...children) => element("p", { className: "help" }, ...children);

// The server has made the HTML from Markdown, with all of the author's own markup escaped.
export async function openGuide() {
  const { written, html, sections } = await ask("guide");
  const parts = sections.map(({ label, html, examples, unknown }) => element(
    "section",
    {},
    element("h2", {}, Object.hasOwn(TITLES, label) ? TITLES[label] : label),
    element("div", { innerHTML: html }),
    element("div", { className: "examples" }, ...examples.map((id) => thumbnail(id, `An example of ${label}`))),
    ...(examples.length || label === "skip" ? [] : [help("No example yet.")]),
    ...unknown.map((name) => help(`The guide names ${name}, which is no image of the project.`)),
  ));
  const introduction = written ? element("div", { innerHTML: html }) : help(...withCode("The project has no `guide.md` yet. These examples are from its labels."));
  $("guide-text").replaceChildren(introduction, ...parts);
  $("guide").showModal();
}

// The guess is hidden unless asked for, as it biases the reader.
export function hideHint() {
  $("hint").hidden = $("reasons").hidden = $("deciding").hidden = true;
  stage.mark("deciding", []);
}

export async function toggleHint() {
  const { item } = state;
  if (!$("hint").hidden) return hideHint();
  const hint = await ask(`hint/${item.id}`);
  const opinions = [opinionOf(hint, item), ...hint.suggestions.map(suggestionIn)];
  $("hint").textContent = [...opinions, `Why picked: ${hint.reason}`, `File: ${hint.path}`].join("\n");
  $("hint").hidden = $("reasons").hidden = false;
  showReasons(item.id);
  await showDeciding(hint.deciding);
}

// The parts that moved the guess most, for or against, the strongest first.
async function showDeciding(marks) {
  await stage.item?.learn(marks);
  const parts = stage.item?.partsOf(marks) ?? [];
  $("deciding").replaceChildren("Decided by", ...parts.map((part) => partButton(part, "deciding")));
  $("deciding").hidden = !parts.length;
  stage.mark("deciding", parts);
}

function opinionOf(hint, item) {
  const { guess, p_id } = hint;
  const chance = `${percent(p_id)} likely to be ID`;
  if (guess === "ood") return `Guess: not for this task (OOD), ${chance}`;
  if (guess) return `Guess: ${state.panel.describeGuess(hint)}, ${chance}`;
  return item.draft && p_id !== null ? chance : "The model has no guess.";
}

function suggestionIn({ source, label, confidence }) {
  const answer = label === "ood" ? "not for this task (OOD)" : label;
  return `Suggested by ${source}: ${answer}${confidence === null ? "" : ` (${percent(confidence)})`}`;
}

// The heat map and the nearest labels. They take longer than the guess itself.
async function showReasons(id) {
  const holder = $("reasons");
  holder.replaceChildren(help("Looking for its reasons…"));
  holder.dataset.id = id;
  const { heat, picture, why_no_heat, about, slice, slice_name, nearest, error } = await ask(`explanation/${id}`).catch((error) => ({ error, nearest: [] }));
  if (holder.dataset.id !== id) return;
  const figure = (src, caption) => element("figure", {}, element("img", { src, alt: caption }), element("figcaption", { className: "help" }, caption));
  const parts = error ? [help(error.message)] : [];
  if (why_no_heat) parts.push(help(why_no_heat));
  if (heat) parts.push(figure(heat, `What speaks for ${about}${slice_name ? `, on ${slice_name}` : ""}: yellow most`));
  else if (picture && slice_name) parts.push(figure(picture, slice_name));
  const explained = slice_name && stage.item?.id === id && stage.item.parts[slice];
  if (explained) parts.push(partButton(explained, "", `Go to ${slice_name}`));
  if (nearest.length) parts.push(help(`The nearest labelled ${words.items}`));
  holder.replaceChildren(...parts, element("div", {}, ...nearest.map(({ picture, label }) => figure(picture, label))));
}
