import { loadPicture } from "../api.js";

const MOST_BYTES = 512 << 20; // of all stacks of one item
const LOADERS = 2;

// The slices of one channel of one view. They load as they are needed, the nearest first, and the farthest make room.
export class Stack {
  #loaded = new Map();
  #loading = new Map();
  #failed = new Set();
  #loaders = 0;
  #reach = 0;

  // `among` is how many stacks the item has.
  static async open(id, { view, channel }, among) {
    const fetchSlice = (plane, slice) => loadPicture(id, { view, channel, plane, slice });
    return new Stack(fetchSlice, await fetchSlice(), MOST_BYTES / among);
  }

  constructor(fetchSlice, first, mostBytes) {
    this.version = first.version;
    this.fetchSlice = (plane, slice) => fetchSlice(plane, slice).then((picture) => {
      // Its slices may have other numbers now, and a mark or a stroke would land on the wrong one.
      if (picture.version !== this.version) throw new Error("This series has changed. Reload the page.");
      return picture;
    });
    Object.assign(this, { mostBytes, planes: first.planes, frameSeconds: first.frame_seconds, number: first.slice });
    this.plane = this.ownPlane = this.planes.find(({ name }) => name === first.plane);
    this.#loaded.set(first.slice, first);
    this.bytes = first.values.byteLength;
  }

  get loadedCount() {
    return this.#loaded.size;
  }

  // The present slice, if it is here already.
  get picture() {
    return this.#loaded.get(this.number);
  }

  // Returns the slice with which that plane opens.
  firstOf(planeName) {
    return this.fetchSlice(planeName);
  }

  turnTo(first) {
    const plane = this.planes.find(({ name }) => name === first.plane);
    Object.assign(this, { plane, number: first.slice, bytes: first.values.byteLength });
    [this.#loaded, this.#loading, this.#failed] = [new Map([[first.slice, first]]), new Map(), new Set()];
  }

  load(number) {
    const [loaded, loading, failed] = [this.#loaded, this.#loading, this.#failed]; // of this plane, whatever comes next
    if (loaded.has(number)) return Promise.resolve();
    if (!loading.has(number)) {
      const keep = (picture) => loaded.set(number, picture);
      const fail = (error) => {
        failed.add(number);
        throw error;
      };
      loading.set(number, this.fetchSlice(this.plane.name, number).then(keep, fail).finally(() => loading.delete(number)));
    }
    return loading.get(number);
  }

  // Loads up to `reach` slices to each side of the present one.
  fetchAhead(reach = Infinity, onLoad = () => {}) {
    const affordable = Math.floor(this.mostBytes / this.bytes / 2);
    this.#reach = Math.min(reach, affordable, this.plane.count);
    this.onLoad = onLoad;
    for (const number of this.#loaded.keys()) {
      if (Math.abs(number - this.number) > affordable) this.#loaded.delete(number);
    }
    while (this.#loaders < LOADERS && this.#nearestMissing() !== undefined) this.#keepLoading();
  }

  async #keepLoading() {
    this.#loaders += 1;
    for (let number; (number = this.#nearestMissing()) !== undefined; this.onLoad()) {
      await this.load(number).catch(() => {}); // it is tried again, and reported, when the reader reaches it
    }
    this.#loaders -= 1;
  }

  #nearestMissing() {
    for (let distance = 1; distance <= this.#reach; distance += 1) {
      for (const number of [this.number + distance, this.number - distance]) {
        const isKnown = this.#loaded.has(number) || this.#loading.has(number) || this.#failed.has(number);
        if (number >= 0 && number < this.plane.count && !isKnown) return number;
      }
    }
  }
}
