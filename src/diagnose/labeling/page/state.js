// What the page shows, and the parts that show it.
import { $ } from "./dom.js";
import { Notes } from "./notes.js";
import { Steps } from "./steps.js";
import { Slices } from "./viewer/slices.js";
import { Viewer } from "./viewer/viewer.js";
import { Windows } from "./viewer/windows.js";

export const state = {
  panel: null, // of the project's problem. See panels/base.js
  queue: null,
  view: "review", // or "image", or "junk"
  item: null, // the image that is on screen, or was last
  opinions: [], // the answers that stand beside it: those of a dispute, or the label in doubt
  onTarget: true, // in site mode, whether it is from this site
  shownAt: 0,
  hasFailedToLoad: false,
  isOffline: false,
};

export const viewer = new Viewer($("stage"), $("picture"));
export const windows = new Windows(viewer);
export const slices = new Slices(viewer);
export const notes = new Notes();
export const steps = new Steps();

// Whether the reader has changed the saved answer of the image on screen.
export const hasChange = () => state.view === "image" && state.panel.changedLabel !== null;
