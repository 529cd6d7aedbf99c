const BLOCK_BITS = 14;
const BLOCK = 1 << BLOCK_BITS;

// A run is one number: its length, and in the lowest byte its value.
const runOf = (length, value) => (length << 8) | value;

function areSame(one, other) {
  return one === other || (one.length === other.length && one.every((run, at) => run === other[at]));
}

// A byte for each voxel. It also holds them as runs, block by block, as they were at the last `commit`. So undoing,
// comparing and sending cost no more than the blocks that an edit has touched.
export class Layer {
  #touched;

  constructor(size, runs = []) {
    this.values = new Uint8Array(size);
    this.blocks = inBlocks(runs, size); // a block's runs are replaced, and never changed
    this.#touched = new Uint8Array(this.blocks.length);
    this.forEachRun((start, length, value) => this.values.fill(value, start, start + length));
  }

  // Sets `count` voxels, each `step` on from the last.
  fill(start, step, count, value) {
    const [values, touched] = [this.values, this.#touched];
    for (let at = start, left = count; left > 0; at += step, left -= 1) {
      values[at] = value;
      touched[at >>> BLOCK_BITS] = 1;
    }
  }

  // Takes the values that these blocks hold.
  assign(blocks) {
    blocks.forEach((runs, index) => {
      if (!this.#touched[index] && areSame(runs, this.blocks[index])) return;
      this.#unpack(index, runs);
      this.#touched[index] = 1;
    });
  }

  assignValues(values) {
    this.values.set(values);
    this.#touched.fill(1);
  }

  // Returns what has changed since the last call: the runs `before` and `after` of each such block.
  commit() {
    const changeOf = (index) => ({ index, before: this.blocks[index], after: this.#pack(index) });
    const changes = this.#takeTouched().map(changeOf);
    for (const { index, after } of changes) this.blocks[index] = after;
    return changes.filter(({ before, after }) => !areSame(before, after));
  }

  // Goes back to the last `commit`.
  revert() {
    for (const index of this.#takeTouched()) this.#unpack(index, this.blocks[index]);
  }

  // Undoes what `commit` returned, with the side "before", or redoes it, with "after".
  apply(changes, side) {
    for (const change of changes) {
      this.blocks[change.index] = change[side];
      this.#unpack(change.index, change[side]);
    }
  }

  equals(blocks) {
    return blocks.every((runs, index) => areSame(runs, this.blocks[index]));
  }

  // Visits the runs that are not 0.
  forEachRun(visit) {
    let start = 0;
    for (const runs of this.blocks) {
      for (const run of runs) {
        if (run & 255) visit(start, run >>> 8, run & 255);
        start += run >>> 8;
      }
    }
  }

  get isBlank() {
    return !this.#touched.includes(1) && this.blocks.every((runs) => runs.every((run) => !(run & 255)));
  }

  get runs() {
    const all = new Uint32Array(this.blocks.reduce((count, runs) => count + runs.length, 0));
    let at = 0;
    for (const runs of this.blocks) {
      all.set(runs, at);
      at += runs.length;
    }
    return all;
  }

  #takeTouched() {
    const indices = [];
    this.#touched.forEach((isTouched, index) => isTouched && indices.push(index));
    this.#touched.fill(0);
    return indices;
  }

  #pack(index) {
    const { values } = this;
    const [end, runs] = [Math.min(values.length, (index + 1) * BLOCK), []];
    for (let at = index * BLOCK; at < end; ) {
      const [start, value] = [at, values[at]];
      while (at < end && values[at] === value) at += 1;
      runs.push(runOf(at - start, value));
    }
    return runs;
  }

  #unpack(index, runs) {
    let at = index * BLOCK;
    for (const run of runs) this.values.fill(run & 255, at, (at += run >>> 8));
  }
}

// Cuts runs at the edges of the blocks. What they leave of `size` is 0.
function inBlocks(runs, size) {
  const blocks = [];
  let at = 0;
  const add = (length, value) => {
    for (const end = Math.min(size, at + length); at < end; ) {
      if (at % BLOCK === 0) blocks.push([]);
      const taken = Math.min(end - at, BLOCK - (at % BLOCK));
      blocks.at(-1).push(runOf(taken, value));
      at += taken;
    }
  };
  for (const run of runs) add(run >>> 8, run & 255);
  add(size - at, 0);
  return blocks;
}
