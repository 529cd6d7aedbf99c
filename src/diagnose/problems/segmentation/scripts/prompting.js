// What the tools of a box, a click and the carrying say to the server.
import { ask } from "../api.js";
import { stage, state } from "../panels/base.js";

// Returns what that pane has on screen, since the model is shown the same.
export function gazeAt(pane, mask) {
  const { viewer, place, channel: { channel } } = pane;
  const { level, width, ownWindow, picture: { step } } = viewer;
  const isOwn = level === ownWindow.level && width === ownWindow.width;
  const low = level - width / 2;
  const window = isOwn ? null : [low, low + Math.max(0, width - step)];
  return { id: state.item.id, channel, plane: place.plane, slice: place.slice, window, view: viewOf(pane, mask.sizeOf(place)) };
}

// The left, top, right and bottom of the part of the slice that is in view. It is all of it, if none is.
function viewOf({ element, frame }, { width, height }) {
  const [outer, inner] = [element.getBoundingClientRect(), frame.getBoundingClientRect()];
  const across = (x) => Math.round(width * Math.max(0, Math.min(1, (x - inner.left) / inner.width)));
  const down = (y) => Math.round(height * Math.max(0, Math.min(1, (y - inner.top) / inner.height)));
  const [left, top, right, bottom] = [across(outer.left), down(outer.top), across(outer.right), down(outer.bottom)];
  return left < right && top < bottom ? [left, top, right, bottom] : [0, 0, width, height];
}

// Asks until the slice is encoded. It gives null once `job.isOff`. Meanwhile `onWait` is told why it takes long.
export async function askPatiently(path, body, job, onWait) {
  while (!job.isOff) {
    const reply = await ask(path, body);
    if (job.isOff) break;
    if (!reply.waiting) return reply;
    onWait(reply.waiting);
  }
  return null;
}

// A slice as a length, its value, the next length, and so on.
export function toRuns(values) {
  const runs = [];
  for (let at = 0; at < values.length; ) {
    const [start, value] = [at, values[at]];
    while (at < values.length && values[at] === value) at += 1;
    runs.push(at - start, value);
  }
  return runs;
}

export function fromRuns(runs, size) {
  const values = new Uint8Array(size);
  for (let index = 0, at = 0; index < runs.length; index += 2) values.fill(runs[index + 1], at, (at += runs[index]));
  return values;
}

// Makes one undo step of slices, each { place, sent, outlined }. Returns whether any voxel has changed.
// What the reader has drawn or undone since a slice was `sent` stays as it is.
export function applyOutlines(editor, name, slices) {
  if (!editor.tool.isPrompt) stage.panes.strokes.finish(); // or a stroke that is under way would become part of it
  const edit = editor.edit(name, { byMachine: true });
  for (const { place, sent, outlined } of slices) {
    edit.write(place, merged(editor.mask.read(place), sent, outlined));
  }
  return edit.finish();
}

function merged(present, sent, outlined) {
  for (let at = 0; at < present.length; at += 1) if (present[at] === sent[at]) present[at] = outlined[at];
  return present;
}
