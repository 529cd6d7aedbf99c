import { ask } from "../api.js";
import { Stack } from "./stack.js";

// An item as it is shown: its views, each with a stack for every channel that is there, or else a slide. Its `parts`
// are the slices, views or tiles that the model sees, and that a reader can mark.
export class OpenItem {
  #numbers;

  static async open(id) {
    const item = new OpenItem(id, await ask(`layout/${id}`));
    const present = item.channels.filter(({ missing }) => !missing);
    await Promise.all(present.map(async (channel) => (channel.stack = await Stack.open(id, channel, present.length))));
    return item;
  }

  constructor(id, { views, parts, slide }) {
    // Those of all views, in the order of their panes.
    const channels = views.flatMap(({ name: viewName, channels }, view) => channels.map((each, channel) => ({ ...each, viewName, view, channel })));
    Object.assign(this, { id, views, parts, slide, channels });
    this.#numbers = new Map(parts.map(({ mark }, number) => [mark, number]));
  }

  get stacks() {
    return this.channels.flatMap(({ stack }) => stack ?? []);
  }

  // Call it before `partOf`, for marks that were stored. A series that was converted anew may have other marks today.
  async learn(marks) {
    const unknown = marks.filter((mark) => !this.#numbers.has(mark));
    if (!unknown.length) return;
    const numbers = await ask(`parts/${this.id}?${new URLSearchParams(unknown.map((mark) => ["mark", mark]))}`);
    for (const mark of unknown) this.#numbers.set(mark, numbers[mark]);
  }

  // It is undefined for a part that has gone.
  partOf(mark) {
    return this.parts[this.#numbers.get(mark)];
  }

  partsOf(marks = []) {
    return marks.flatMap((mark) => this.partOf(mark) ?? []);
  }

  sliceOf(view, slice) {
    return this.parts.find((part) => part.view === view && part.slice === slice);
  }
}
