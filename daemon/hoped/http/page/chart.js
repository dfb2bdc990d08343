import { html, svg, update } from "./dom.js";

const HEIGHT = 78;

function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 1.5, 2, 3, 4, 5, 6, 8, 10].find((step) => step * unit >= value * (1 - 1e-9));
}

const around = (values, band) => [
  band * Math.floor(Math.min(...values) / band),
  band * (Math.floor(Math.max(...values) / band) + 1),
];

/** A card with a current figure over a chart. Pointing at the chart reads off its first line. */
export class Chart {
  #figure = html("output", { "aria-live": "off" });
  #note = html("p", { class: "hint" });
  #plot = svg("svg", { "aria-hidden": "true" });
  #content = null;
  #pointer = null;

  constructor(title, explanation, format) {
    this.format = format;
    const heading = html("h2", {}, title);
    this.card = html("article", { class: "card trend", title: explanation }, heading, this.#figure, this.#note, this.#plot);
    this.#plot.onpointermove = (event) => this.#point(event.clientX - this.#plot.getBoundingClientRect().left);
    this.#plot.onpointerleave = () => this.#point(null);
    new ResizeObserver(() => this.#draw()).observe(this.#plot);
  }

  /** `lines` are {points: [[x, y]], style}. `axis` is {from, to, label(x), warp(x)}. The scale starts at zero, or with
   * `band` spans just the multiples of it that enclose the values. */
  show(content) {
    this.#content = content;
    this.#draw();
  }

  #point(position) {
    this.#pointer = position;
    this.#draw();
  }

  #draw() {
    if (!this.#content) return;
    const { figure, unit, note, noteStyle = "", lines, axis, band } = this.#content;
    const width = this.#plot.clientWidth;
    const values = lines.flatMap(({ points }) => points.map((point) => point[1]));
    const highest = Math.max(0, ...values);
    const [bottom, top] = !highest ? [0, 1] : band ? around(values, band) : [0, roundUp(highest)];
    const warp = axis.warp ?? Number;
    const x = (value) => ((warp(value) - warp(axis.from)) / (warp(axis.to) - warp(axis.from) || 1)) * width;
    const y = (value) => HEIGHT - ((value - bottom) / (top - bottom)) * (HEIGHT - 14);

    const marks = [top, (top + bottom) / 2, bottom].map((level) => svg("line", { class: "rule", x2: width, y1: y(level), y2: y(level) }));
    for (const { points, style } of lines.filter((line) => line.points.length).reverse()) {
      const path = points.map(([across, up]) => `${x(across).toFixed(1)},${y(up).toFixed(1)}`).join(" ");
      if (style === lines[0].style && !bottom) {
        const base = `${x(points.at(-1)[0])},${HEIGHT} ${x(points[0][0])},${HEIGHT}`;
        marks.push(svg("polygon", { class: `area ${style}`, points: `${path} ${base}` }));
      }
      marks.push(svg("polyline", { class: `curve ${style}`, points: path }));
    }
    const distance = (point) => Math.abs(x(point[0]) - (this.#pointer ?? width));
    const marked = lines[0].points.reduce((best, point) => (best && distance(best) < distance(point) ? best : point), null);
    if (marked) marks.push(svg("circle", { class: lines[0].style, cx: x(marked[0]), cy: y(marked[1]), r: 2.8 }));
    update(this.#plot, [
      svg("text", { y: 10 }, highest && [bottom, top].filter(Boolean).map((level) => this.format(level)).join(" to ")),
      svg("text", { y: HEIGHT + 13 }, axis.label(axis.from)),
      svg("text", { y: HEIGHT + 13, x: width, "text-anchor": "end" }, axis.label(axis.to)),
      ...marks,
    ]);
    const reading = marked && this.#pointer !== null;
    this.#figure.replaceChildren(figure ?? "–", html("small", {}, figure && unit));
    this.#note.className = `hint ${reading ? "" : noteStyle}`;
    this.#note.textContent = reading ? `${this.format(marked[1])}, ${axis.label(marked[0])}` : note;
  }
}
