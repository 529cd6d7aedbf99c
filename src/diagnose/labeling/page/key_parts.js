// The slices, views or tiles on which the reader sees the answer. They are saved with it.
import { $, element, showNotice } from "./dom.js";
import { stage, state, steps } from "./state.js";
import { words } from "./words.js";

let pointer = null; // its last event over the stage
let isChoosing = false; // whether the next click on the picture says which part is meant

const canMark = (opened = stage.item) => state.panel.takesKeyParts && opened?.parts.length > 1;

// Those of the image on screen.
export const keyMarks = () => state.queue.marksOn(state.item.id);

export function listenToPointer() {
  let pressed = null;
  const listen = (type, listener) => $("stage").addEventListener(type, listener, { capture: true });
  listen("pointermove", (event) => (pointer = event));
  listen("pointerleave", ({ target }) => target === $("stage") && (pointer = null));
  listen("pointerdown", (event) => (pressed = event));
  listen("pointerup", (event) => {
    const isClick = pressed && Math.hypot(event.clientX - pressed.clientX, event.clientY - pressed.clientY) < 5;
    const part = isChoosing && isClick && stage.item && stage.partAt(event);
    if (part) toggle(part);
  });
}

// Call before the item goes on the stage, whose size depends on the bar. `state.opinions` must be known.
export async function prepareKeyParts(opened) {
  isChoosing = false;
  $("key-parts").hidden = !canMark(opened);
  await opened.learn([...keyMarks(), ...state.opinions.flatMap(({ key_parts = [] }) => key_parts)]);
}

// Marks or unmarks the part that the reader has before them.
export function toggleKeyPart() {
  if (!canMark()) return;
  const part = stage.partAt(pointer);
  if (part) return toggle(part);
  isChoosing = !isChoosing;
  const meant = stage.item.slide ? "a tile of the tissue" : `the finding, to mark the ${stage.slices.stack.ownPlane.name} slice through it`;
  showNotice(isChoosing ? `Click ${meant}.` : "");
  drawKeyButton();
}

function toggle(part) {
  const { queue, item } = state;
  const before = keyMarks();
  const others = before.filter((mark) => stage.item.partOf(mark) !== part);
  const marks = others.length < before.length ? others : [...before, part.mark];
  if (marks.length > queue.most_key_parts) return showNotice(`An answer takes at most ${queue.most_key_parts} key ${words.part}s.`);
  isChoosing = false;
  showNotice("");
  const answer = queue.answerOf(item);
  if (queue.isUsable(answer)) return steps.take(() => save(answer, marks));
  queue.unsavedMarks.set(item.id, marks);
  steps.draw();
}

// On an image that has an answer, the change is saved at once.
async function save({ label, on_target }, key_parts) {
  const { queue, item } = state;
  const remarks = await queue.save([{ id: item.id, label, on_target, key_parts }]);
  showNotice([`Saved with the answer on ${words.item} ${item.number}.`, ...remarks].join(" "));
}

// A button that takes the reader to a part of the item on screen.
export function partButton(part, kind, text = part.name) {
  const { item } = stage;
  return element("button", { className: `part ${kind}`, onclick: () => item === stage.item && stage.goTo(part) }, text);
}

export function drawKeyParts() {
  if (!canMark()) return $("key-list").replaceChildren();
  const marks = keyMarks();
  const parts = stage.item.partsOf(marks);
  const buttons = parts.map((part) => partButton(part, "key"));
  for (const { reader, key_parts } of state.opinions) {
    buttons.push(...stage.item.partsOf(key_parts).map((part) => partButton(part, "others", `${reader}: ${part.name}`)));
  }
  const isWaiting = marks.length && state.queue.unsavedMarks.has(state.item.id);
  const remarks = [isWaiting && `Saved once you give the ${state.panel.answerName}.`, marks.length > parts.length && `${marks.length - parts.length} more cannot be found now.`];
  const children = [...buttons, element("span", { className: "help" }, remarks.filter(Boolean).join(" "))];
  // A button that is replaced between press and release loses its click.
  if (children.map((child) => child.outerHTML).join("") !== $("key-list").innerHTML) $("key-list").replaceChildren(...children);
  stage.mark("key", parts);
  drawKeyButton();
}

export function drawKeyButton() {
  if (!canMark()) return;
  const { stack } = stage.slices;
  const isKey = !stage.needsPoint && stage.item.partsOf(keyMarks()).includes(stage.partAt(null));
  const noun = stack?.frameSeconds ? "frame" : stack?.plane.count > 1 ? "slice" : words.part;
  $("mark-key").lastChild.textContent = `Key ${noun}`;
  $("mark-key").ariaPressed = isKey || isChoosing;
  $("stage").classList.toggle("choosing", isChoosing);
}
