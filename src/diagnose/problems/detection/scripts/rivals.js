// Sets the boxes on screen against those of each reader in a dispute.
import { overlap } from "./geometry.js";

const SAME_OBJECT = 0.5; // as in boxes.py

// Returns:
//   remarks  for each box on screen on which a reader differs, the words for that
//   partners the readers' boxes that have one on screen
//   lacking  those that have none, each with its reader
export function compare(boxes, rivals) {
  const [remarks, partners, lacking] = [new Map(), [], new Map()];
  for (const { reader, boxes: theirs } of rivals) {
    const partnerOf = pairs(boxes, theirs);
    for (const box of boxes) {
      const partner = partnerOf.get(box);
      if (partner?.name === box.name) continue;
      remarks.set(box, [...(remarks.get(box) ?? []), `${reader}: ${partner?.name ?? "no box"}`]);
    }
    const paired = new Set(partnerOf.values());
    partners.push(...paired);
    for (const box of theirs) if (!paired.has(box)) lacking.set(box, reader);
  }
  return { remarks, partners, lacking };
}

// Each box gets one partner at most. Pairs of one class are made first, and the closest before the others.
function pairs(boxes, others) {
  const possible = [];
  for (const box of boxes) {
    for (const other of others) {
      const shared = overlap(box, other);
      if (shared >= SAME_OBJECT) possible.push({ box, other, worth: shared + Number(box.name === other.name) });
    }
  }
  const [partnerOf, taken] = [new Map(), new Set()];
  for (const { box, other } of possible.sort((one, next) => next.worth - one.worth)) {
    if (partnerOf.has(box) || taken.has(other)) continue;
    partnerOf.set(box, other);
    taken.add(other);
  }
  return partnerOf;
}
