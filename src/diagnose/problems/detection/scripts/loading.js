// Fetches the boxes that an image starts with, and writes a drawing as backend.py reads it.
import { ask } from "../api.js";
import { showError } from "../dom.js";
import { recallUnsaved } from "../drawing/unsaved.js";
import { state } from "../state.js";

const VERSION = 1;
const KEPT = 20; // files
const NOTHING = { title: "", boxes: [], isDraft: false };

const fetched = new Map();

export const drawingOf = (boxes) => JSON.stringify({ version: VERSION, boxes });

function storedBoxes(id, file) {
  const { queue, classes_digest } = state.queue;
  const path = `boxes/${id}?${new URLSearchParams({ queue, file })}`;
  const key = classes_digest + path; // a file's classes may be renamed
  if (!fetched.has(key)) {
    fetched.set(key, ask(path));
    fetched.get(key).catch(() => fetched.delete(key));
    if (fetched.size > KEPT) fetched.delete(fetched.keys().next().value);
  }
  return fetched.get(key);
}

// A file that is not here, or is damaged, must not keep the reader from drawing.
async function sourceOf(id, file, title, isDraft = false) {
  try {
    return { title, boxes: await storedBoxes(id, file), isDraft };
  } catch (error) {
    if (error.offline || error.stale) throw error;
    showError(error);
    return NOTHING;
  }
}

export function fetchAhead(item) {
  const file = state.queue.answerOf(item)?.mask || item.draft;
  if (file) storedBoxes(item.id, file);
}

// Returns the `source` to start from, any `unsaved` boxes, and the `opinions` that have boxes, as sources.
export async function loadStart() {
  const { item, opinions: reads, panel: { answer } } = state;
  const titleOf = ({ reader }) => (reader ? `${reader}'s boxes` : "the present boxes");
  const drawn = reads.filter(({ mask }) => mask);
  const loadOpinion = async (read) => [read, await sourceOf(item.id, read.mask, titleOf(read))];
  const loaded = await Promise.all(drawn.map(loadOpinion));
  const opinions = new Map(loaded.filter(([, source]) => source !== NOTHING));
  const [fullest] = [...opinions.values()].sort((one, other) => other.boxes.length - one.boxes.length);
  const loadSource = () => {
    if (answer?.mask) return sourceOf(item.id, answer.mask, "the saved boxes");
    if (reads.length) return fullest ?? NOTHING; // the readers' answers are in question, and not the model's
    return item.draft ? sourceOf(item.id, item.draft, item.draft_title, true) : NOTHING;
  };
  const [source, unsaved] = await Promise.all([loadSource(), unsavedBoxes(item.id)]);
  return { source, unsaved, opinions };
}

// They get today's names of their classes.
async function unsavedBoxes(id) {
  const kept = await recallUnsaved(id);
  if (!kept) return null;
  const { version, boxes } = JSON.parse(await kept.text());
  if (version > VERSION) throw new Error("Your unsaved boxes were kept by a later version of diagnose. Upgrade it.");
  const former = [...new Set(boxes.map(({ name }) => name))].filter((name) => !state.queue.classes.includes(name));
  const query = new URLSearchParams(former.map((name) => ["name", name]));
  const today = former.length ? await ask(`class-names?${query}`) : [];
  return boxes.map(({ name, corners }) => ({ name: today[former.indexOf(name)] ?? name, corners }));
}
