// What several readers' Masks come to, voxel by voxel. A reader has no say on a voxel that they left unjudged.
import { UNJUDGED } from "./mask.js";

// What `agreement` gives besides 0, for nobody. ONLY + n is for the reader with the number n alone.
export const [ALL, MIXED, ONLY] = [1, 2, 3];

// Returns who drew each voxel. MIXED is for some of the readers but not all, or for different classes.
// With a class's `value`, the other classes count as nothing.
export function agreement(masks, value = null) {
  const isDrawn = (said) => (value ? said === value : isOutline(said));
  return combined(masks, (all) => {
    const drawn = all.filter(isDrawn);
    if (drawn.length < 2) return drawn.length ? ONLY + all.findIndex(isDrawn) : 0;
    return all.filter(isJudged).every((said) => said === drawn[0]) ? ALL : MIXED;
  });
}

// What anybody drew. Where the classes differ, it is the commonest, and at a tie the earlier reader's.
export function union(masks) {
  return combined(masks, (all) => {
    const votesFor = (value) => all.filter((said) => said === value).length;
    const [commonest] = all.filter(isOutline).sort((one, other) => votesFor(other) - votesFor(one));
    return commonest ?? (all.some(isJudged) ? 0 : UNJUDGED);
  });
}

// What all drew as the same class.
export function intersection(masks) {
  return combined(masks, (all) => {
    const [first = UNJUDGED, ...others] = all.filter(isJudged);
    return others.every((said) => said === first) ? first : 0;
  });
}

const isJudged = (said) => said !== UNJUDGED;
const isOutline = (said) => said > 0 && isJudged(said);

// `decide` is given what each reader said of a voxel. It is asked only where that changes, and not of the background.
function combined(masks, decide) {
  const voxels = masks.map((mask) => mask.voxels);
  const [result, said] = [new Uint8Array(voxels[0].length), voxels.map(() => 0)];
  let decided = 0;
  const visit = (start, length) => {
    for (let at = start; at < start + length; at += 1) {
      let isNew = false;
      for (let reader = 0; reader < voxels.length; reader += 1) {
        isNew ||= said[reader] !== voxels[reader][at];
        said[reader] = voxels[reader][at];
      }
      if (isNew) decided = decide(said);
      result[at] = decided;
    }
  };
  for (const mask of masks) mask.classes.forEachRun(visit);
  return result;
}
