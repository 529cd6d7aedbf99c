// The dialog in which a reader searches the pool, by examples or on its map, and acts on what is found.
import { ask, thumbnail } from "./api.js";
import { $, element } from "./dom.js";
import { PoolMap } from "./poolmap.js";

const MOST_EXAMPLES = 24;

export class Explorer {
  #points = new Map();
  #isBusy = false;

  // `onBatch` is given the new round.
  constructor(onBatch) {
    const buttons = {
      "found-all": () => this.#chooseAll(),
      "found-more": () => this.#search(this.#chosen.slice(0, MOST_EXAMPLES)),
      "found-junk": () => this.#markJunk(),
      "found-undo": () => this.#undo(),
      "found-batch": async () => {
        const round = await ask("offer", { reader: this.reader, ids: this.#chosen });
        $("explore").close();
        onBatch(round);
      },
    };
    for (const [id, action] of Object.entries(buttons)) $(id).onclick = () => this.#work(action);
  }

  showSimilar(queue, id) {
    return this.#open(queue, "Images like this one", () => this.#search([id]));
  }

  showMap(queue) {
    return this.#open(queue, "Map of the pool", async () => {
      this.#say("Laying out the map. The first time, this takes a little while.");
      const { points } = await ask("map", {});
      this.#points = new Map(points.map((point) => [point.id, point]));
      $("map").hidden = false;
      const onCircle = (circled) => this.#isBusy || this.#listCircled(circled);
      this.map = new PoolMap($("map"), points, { classes: queue.classes, pictureOf: ({ id }) => thumbnail(id, "", true), onCircle });
      this.#say("Drag to circle a cluster. Scroll to zoom, and Shift-drag to move. Orange is only unlike the usable labels so far, and may be usable too.");
    });
  }

  #open(queue, title, action) {
    if (this.#isBusy) return $("explore").showModal();
    Object.assign(this, { reader: queue.reader, map: null });
    $("explore-title").textContent = title;
    $("map").hidden = true;
    $("found").replaceChildren();
    $("explore").showModal();
    return this.#work(action);
  }

  async #work(action) {
    if (this.#isBusy) return;
    $("explore").ariaBusy = this.#isBusy = true;
    this.#count();
    try {
      await action();
    } catch (error) {
      this.#say(error.message);
    }
    $("explore").ariaBusy = this.#isBusy = false;
    this.#count();
  }

  async #search(ids) {
    this.#say("Searching…");
    const found = (await ask("similar", { ids })).ids;
    this.#list(found, false);
    this.#say(found.length ? "The most alike come first. Click those that you want." : "No unlabelled image is left.");
  }

  #listCircled(circled) {
    const ids = circled.filter((point) => !point.label).map((point) => point.id);
    const labelled = circled.length - ids.length;
    this.#list(ids, true);
    this.#say(`${ids.length} circled${labelled ? `, and ${labelled} labelled` : ""}. Look at each, and click any that does not belong.`);
  }

  #list(ids, isChosen) {
    $("found").replaceChildren(...ids.map((id, at) => {
      const tile = element("button", { value: id, ariaPressed: isChosen }, thumbnail(id, `Found image ${at + 1}`));
      tile.onclick = () => {
        tile.ariaPressed = tile.ariaPressed !== "true";
        this.#count();
      };
      return tile;
    }));
    this.#count();
  }

  get #chosen() {
    return [...$("found").querySelectorAll("[aria-pressed=true]")].map((tile) => tile.value);
  }

  #chooseAll() {
    const isAll = this.#chosen.length === $("found").children.length;
    for (const tile of $("found").children) tile.ariaPressed = !isAll;
  }

  async #markJunk() {
    const asked = this.#chosen;
    const { ids } = await ask("junk", { reader: this.reader, ids: asked });
    for (const tile of $("found").querySelectorAll("[aria-pressed=true]")) tile.remove();
    this.#recolour(ids, "ood");
    const others = asked.length - ids.length;
    this.#say(`Marked ${ids.length} as not for this task.${others ? ` ${others} had an answer or a batch by now.` : ""}`);
  }

  async #undo() {
    const { ids } = await ask("junk", { reader: this.reader, undo: true });
    this.#recolour(ids, null);
    this.#list(ids, true);
    this.#say(ids.length ? `Took back your last ${ids.length} marks.` : "You have no mark to take back.");
  }

  #recolour(ids, label) {
    for (const id of ids) Object.assign(this.#points.get(id) ?? {}, { label });
    this.map?.draw();
  }

  #count() {
    const count = this.#chosen.length, listed = $("found").children.length;
    $("found-all").textContent = count && count === listed ? "Choose none" : "Choose all";
    $("found-junk").textContent = `Mark ${count} as not for this task`;
    $("found-batch").textContent = `Label ${count} as a batch`;
    for (const id of ["found-more", "found-junk", "found-batch"]) $(id).disabled = this.#isBusy || !count;
    $("found-all").disabled = this.#isBusy || !listed;
    $("found-undo").disabled = this.#isBusy;
  }

  #say(text) {
    $("found-text").textContent = text;
  }
}

// The heat map and the nearest labels, under the model's guess. They take longer than the guess itself.
export async function showReasons(id) {
  const holder = $("reasons");
  holder.replaceChildren(element("p", { className: "help" }, "Looking for its reasons…"));
  holder.dataset.id = id;
  const { heat, nearest, error } = await ask(`explanation/${id}`).catch((error) => ({ error, nearest: [] }));
  if (holder.dataset.id !== id) return;
  const figure = (src, caption) => element("figure", {}, element("img", { src, alt: caption }), element("figcaption", { className: "help" }, caption));
  holder.replaceChildren(
    ...(error ? [element("p", { className: "help" }, error.message)] : []),
    ...(heat ? [figure(heat, "What speaks for the guess: yellow most")] : []),
    ...(nearest.length ? [element("p", { className: "help" }, "The nearest labelled images")] : []),
    element("div", {}, ...nearest.map(({ picture, label }) => figure(picture, label))),
  );
}
