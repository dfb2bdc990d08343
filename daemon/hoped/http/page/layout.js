// Lays out the nearest-neighbour graph with t-SNE's forces. Each update goes on from the present positions, and a
// node is tied loosely to where it was, so the picture changes only as far as the graph does.

const FIRST_STEPS = 400;
const LATER_STEPS = 40;
const EXAGGERATION = 1.5;
const TETHER = 0.02;

/** A number in [0, 1) that depends only on the text. */
export function hashed(text) {
  let hash = 2166136261;
  for (const character of text) hash = Math.imul(hash ^ character.codePointAt(0), 16777619);
  hash = Math.imul(hash ^ (hash >>> 15), 2246822507);
  return ((hash ^ (hash >>> 13)) >>> 0) / 2 ** 32;
}

export class Layout {
  x = new Float64Array();
  y = new Float64Array();
  index = new Map();
  stepsLeft = 0;
  #links = [];
  #tethers = [];
  #speed;

  /** `nodes` are {id, near}. Returns whether the layout starts afresh. */
  update(nodes) {
    const before = nodes.map((node) => this.index.get(node.id));
    const afresh = before.filter((old) => old !== undefined).length * 3 < nodes.length;
    const [x, y] = [this.x, this.y].map((old, axis) =>
      Float64Array.from(nodes, (node, i) => {
        const jitter = (hashed(axis + node.id) - 0.5) * 0.2;
        if (afresh) return jitter;
        if (before[i] !== undefined) return old[before[i]];
        return (old[node.near.map((j) => before[j]).find((j) => j !== undefined)] ?? 0) + jitter;
      }),
    );
    Object.assign(this, { x, y, index: new Map(nodes.map((node, i) => [node.id, i])) });
    this.stepsLeft = afresh ? FIRST_STEPS : Math.max(this.stepsLeft, LATER_STEPS);
    const settled = this.stepsLeft === LATER_STEPS;
    this.#tethers = nodes.flatMap((_, i) => (settled && before[i] !== undefined ? [[i, x[i], y[i]]] : []));
    this.#speed = [new Float64Array(nodes.length), new Float64Array(nodes.length)];
    this.#links = nodes.flatMap((node, i) => {
      const total = node.near.reduce((sum, _, rank) => sum + 1 / (rank + 3), 0);
      return node.near.map((j, rank) => [i, j, 0.5 / (rank + 3) / total]);
    });
    return afresh;
  }

  step() {
    const { x, y } = this;
    const count = x.length;
    const [forceX, forceY] = this.#repulsion();
    const exaggeration = EXAGGERATION * (this.stepsLeft > FIRST_STEPS * 0.6 ? 4 : 1);
    for (const [i, j, weight] of this.#links) {
      const [dx, dy] = [x[i] - x[j], y[i] - y[j]];
      const pull = (exaggeration * weight) / (1 + dx * dx + dy * dy);
      forceX[i] -= pull * dx;
      forceY[i] -= pull * dy;
      forceX[j] += pull * dx;
      forceY[j] += pull * dy;
    }
    for (const [i, homeX, homeY] of this.#tethers) {
      forceX[i] += TETHER * (homeX - x[i]);
      forceY[i] += TETHER * (homeY - y[i]);
    }
    const [speedX, speedY] = this.#speed;
    const rate = 0.8 / exaggeration;
    for (let i = 0; i < count; i++) {
      // A slight pull to the centre keeps detached groups in view, and shapes the map to a wide card.
      x[i] += speedX[i] = 0.8 * speedX[i] + rate * (forceX[i] - 0.0015 * x[i]);
      y[i] += speedY[i] = 0.8 * speedY[i] + rate * (forceY[i] - 0.003 * y[i]);
    }
    this.stepsLeft -= 1;
  }

  #repulsion() {
    const { x, y } = this;
    const count = x.length;
    const [forceX, forceY] = [new Float64Array(count), new Float64Array(count)];
    let total = 0;
    for (let i = 1; i < count; i++) {
      let sumX = 0;
      let sumY = 0;
      for (let j = 0; j < i; j++) {
        const dx = x[i] - x[j];
        const dy = y[i] - y[j];
        const closeness = 1 / (1 + dx * dx + dy * dy);
        const push = closeness * closeness;
        total += closeness;
        sumX += push * dx;
        sumY += push * dy;
        forceX[j] -= push * dx;
        forceY[j] -= push * dy;
      }
      forceX[i] += sumX;
      forceY[i] += sumY;
    }
    const scale = total ? count / (2 * total) : 0;
    return [forceX.map((force) => force * scale), forceY.map((force) => force * scale)];
  }
}
