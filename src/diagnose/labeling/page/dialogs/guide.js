// The dialog that shows the project's labelling guide.
import { ask, thumbnail } from "../api.js";
import { $, element, withCode } from "../dom.js";

const TITLES = { ood: "Not for this task (OOD)", skip: "Skip" };

// The server has made the HTML from Markdown, with all of the author's own markup escaped.
export async function openGuide() {
  const { written, html, sections } = await ask("guide");
  const help = (text) => element("p", { className: "help" }, ...withCode(text));
  const parts = sections.map(({ label, html, examples, unknown }) => element(
    "section",
    {},
    element("h2", {}, Object.hasOwn(TITLES, label) ? TITLES[label] : label),
    element("div", { innerHTML: html }),
    element("div", { className: "examples" }, ...examples.map((id) => thumbnail(id, `An example of ${label}`))),
    ...(examples.length || label === "skip" ? [] : [help("No example yet.")]),
    ...unknown.map((name) => help(`The guide names ${name}, which is no image of the project.`)),
  ));
  const introduction = written ? element("div", { innerHTML: html }) : help("The project has no `guide.md` yet. These examples are from its labels.");
  $("guide-text").replaceChildren(introduction, ...parts);
  $("guide").showModal();
}
