// The dialog in which a reader searches the pool, by examples or on its map, and acts on what is found.
import { ask, thumbnail } from "../api.js";
import { $, counted, element } from "../dom.js";
import { isSecondTap } from "../keys.js";
import { PoolMap } from "../poolmap.js";
import { state, steps } from "../state.js";

const MOST_EXAMPLES = 24;

export class Explorer {
  #points = new Map();
  #work = null; // what the dialog waits for. The reply to anything that was asked before is not shown

  // `onBatch` is given the round that a reader has opened with images from here.
  constructor({ onBatch }) {
    this.onBatch = onBatch;
    const buttons = {
      "found-all": () => this.#chooseAll(),
      "found-more": (isWanted) => this.#search(this.#chosen.slice(0, MOST_EXAMPLES), isWanted),
      "found-junk": (isWanted) => this.#markJunk(isWanted),
      "found-batch": () => this.#offer(),
    };
    for (const [id, action] of Object.entries(buttons)) $(id).onclick = () => this.#work || this.#start(action);
    $("found-undo").onclick = (event) => isSecondTap(event, "undo") || this.#work || this.#start((isWanted) => this.#undo(isWanted));
  }

  showSimilar(id) {
    return this.#open("Images like this one", (isWanted) => this.#search([id], isWanted));
  }

  showMap() {
    return this.#open("Map of the pool", async (isWanted) => {
      this.#say("Laying out the map. The first time, this takes a little while.");
      const { points } = await ask("map", {});
      if (!isWanted()) return;
      this.#points = new Map(points.map((point) => [point.id, point]));
      $("map").hidden = false;
      const onCircle = (circled) => this.#work || this.#listCircled(circled);
      this.map = new PoolMap($("map"), points, { classes: state.queue.classes, pictureOf: ({ id }) => thumbnail(id, "", true), onCircle });
      this.#say("Drag to circle a cluster. Scroll to zoom, and Shift-drag to move. Orange is only unlike the usable labels so far, and may be usable too.");
    });
  }

  draw() {
    const count = this.#chosen.length, listed = $("found").children.length, isBusy = Boolean(this.#work);
    $("explore").ariaBusy = isBusy;
    $("found-all").textContent = count && count === listed ? "Choose none" : "Choose all";
    $("found-junk").textContent = `Mark ${count} as not for this task`;
    $("found-batch").textContent = `Label ${count} as a batch`;
    for (const id of ["found-more", "found-junk", "found-batch"]) $(id).disabled = isBusy || !count;
    $("found-all").disabled = isBusy || !listed;
    // It is the page's one Undo, for as long as the latest step is of marks.
    const { undo } = state.queue;
    const areMarks = undo?.where === "marks";
    $("found-undo").textContent = areMarks ? `Undo ${counted(undo.count, "mark")}` : "Undo marks";
    $("found-undo").disabled = isBusy || !areMarks;
  }

  #open(title, action) {
    this.map = null;
    $("explore-title").textContent = title;
    $("map").hidden = $("examples").hidden = true;
    $("found").replaceChildren();
    $("explore").showModal();
    return this.#start(action);
  }

  async #start(action) {
    const work = (this.#work = {});
    const isWanted = () => work === this.#work;
    this.draw();
    try {
      await action(isWanted);
    } catch (error) {
      if (isWanted()) this.#say(error.message);
    }
    if (isWanted()) this.#work = null;
    this.draw();
  }

  async #search(ids, isWanted) {
    this.#say("Searching…");
    $("found").replaceChildren();
    $("examples").firstChild.replaceChildren(...ids.map((id) => thumbnail(id, "The image that was searched by", true)));
    $("examples").lastChild.textContent = ids.length > 1 ? `Like these ${ids.length}` : "Like this one";
    $("examples").hidden = false;
    const similar = (await ask("similar", { ids })).ids;
    if (!isWanted()) return;
    this.#list(similar, false);
    this.#say(similar.length ? "The most alike come first. Click those that you want." : "No unlabelled image is left.");
  }

  async #offer() {
    const ids = this.#chosen, { reader, progress } = state.queue;
    const question = `Open round ${progress.round + 1} with ${counted(ids.length, "chosen image")}? It ends round ${progress.round} for every reader, and cannot be undone. Images that still wait there come along.`;
    if (!confirm(question)) return;
    this.#say("Making the batch…");
    const round = await ask("offer", { reader, ids });
    $("explore").close();
    this.onBatch(round);
  }

  #listCircled(circled) {
    const ids = circled.filter((point) => !point.label).map((point) => point.id);
    const labelled = circled.length - ids.length;
    $("examples").hidden = true;
    this.#list(ids, true);
    this.#say(`${ids.length} circled${labelled ? `, and ${labelled} labelled` : ""}. Look at each, and click any that does not belong.`);
  }

  #list(ids, isChosen) {
    $("found").replaceChildren(...ids.map((id, index) => {
      const tile = element("button", { value: id, ariaPressed: isChosen }, thumbnail(id, `Found image ${index + 1}`));
      tile.onclick = () => {
        tile.ariaPressed = tile.ariaPressed !== "true";
        this.draw();
      };
      return tile;
    }));
    this.draw();
  }

  get #chosen() {
    return [...$("found").querySelectorAll("[aria-pressed=true]")].map((tile) => tile.value);
  }

  #chooseAll() {
    const isAll = this.#chosen.length === $("found").children.length;
    for (const tile of $("found").children) tile.ariaPressed = !isAll;
  }

  async #markJunk(isWanted) {
    const asked = this.#chosen;
    const ids = await this.#changeMarks({ ids: asked });
    if (!isWanted()) return;
    for (const tile of $("found").querySelectorAll("[aria-pressed=true]")) tile.remove();
    this.#recolour(ids, "ood");
    const others = asked.length - ids.length;
    this.#say(`Marked ${ids.length} as not for this task.${others ? ` ${others} had an answer or a batch by now.` : ""}`);
  }

  async #undo(isWanted) {
    const ids = await this.#changeMarks({ undo: true });
    if (!isWanted()) return;
    this.#recolour(ids, null);
    $("examples").hidden = true;
    this.#list(ids, true);
    this.#say(ids.length ? `Took back ${counted(ids.length, "mark")}.` : "You have no mark to take back.");
  }

  async #changeMarks(body) {
    const asking = ask("junk", { reader: state.queue.reader, ...body });
    await steps.queue(() => asking.then(() => state.queue.hold(state.queue.held), () => {})); // to learn what Undo is now
    return (await asking).ids;
  }

  #recolour(ids, label) {
    for (const id of ids) Object.assign(this.#points.get(id) ?? {}, { label });
    this.map?.release();
  }

  #say(text) {
    $("found-text").textContent = text;
  }
}
