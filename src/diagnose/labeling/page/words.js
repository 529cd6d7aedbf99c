// What the page calls an item and its parts. That depends on the project's unit.
import { counted } from "./dom.js";

const PARTS = { study: "view", slide: "tile" };

export const capitalised = (text) => text.replace(/^./, (first) => first.toUpperCase());

export const words = { item: "image", Item: "Image", items: "images", part: "slice" };

// Such as "1 study" and "2 studies".
export const countedItems = (count, before = "") => counted(count, before + words.item, before + words.items);

// It also fills each element whose `data-words` has a text with places such as {items}.
export function useUnit({ unit, units }) {
  Object.assign(words, { item: unit, Item: capitalised(unit), items: units, part: PARTS[unit] ?? "slice" });
  for (const node of document.querySelectorAll("[data-words]")) {
    node.textContent = node.dataset.words.replace(/{(\w+)}/g, (_, name) => words[name]);
  }
}
