import { byId, html, nodeButton, update } from "./dom.js";
import { whole } from "./format.js";
import { Layout, hashed } from "./layout.js";

const MARGIN = 18;
const canvas = byId("map").querySelector("canvas");
const tip = byId("map-tip");
const layout = new Layout();
const calm = matchMedia("(prefers-reduced-motion: reduce)");
const theme = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** What is drawn, by id: the server's node, with its place and radius in pixels. They glide towards the layout's. */
export const dots = new Map();
const hues = new Map();
let focus = null;
let highlighted = null;
let frame = null;

export function showMap(nodes, total) {
  const afresh = layout.update(nodes);
  const longest = Math.max(...nodes.map((node) => node.norm));
  for (const id of dots.keys()) if (!layout.index.has(id)) dots.delete(id);
  for (const node of nodes) {
    const size = 2 + 5 * (node.norm / longest) ** 0.8;
    dots.set(node.id, { radius: 0, ...dots.get(node.id), ...node, size });
  }
  if (!afresh && hues.size) chooseColours();
  byId("map-empty").hidden = nodes.length > 0;
  byId("map-count").textContent = nodes.length ? `${whole(nodes.length)} of ${whole(Math.max(total, nodes.length))} nodes` : "";
  redraw();
}

/** Draw lines from a node to others. Each is {id, nearest, tone}, and stands beside its nearest node of the map. */
export function showFocus(centre, others) {
  focus = centre && { centre, others };
  redraw();
}

function redraw() {
  frame ??= requestAnimationFrame(() => {
    frame = null;
    const solving = layout.stepsLeft > 0;
    for (const until = performance.now() + 12; layout.stepsLeft > 0 && performance.now() < until; ) layout.step();
    if (solving && !layout.stepsLeft) chooseColours();
    const moving = glide();
    paint();
    if (moving || layout.stepsLeft > 0) redraw();
  });
}

function glide() {
  const scaled = [[layout.x, canvas.clientWidth], [layout.y, canvas.clientHeight]].map(([values, pixels]) => {
    const [low, high] = [Math.min(...values), Math.max(...values)];
    return (i) => MARGIN + (high > low ? (values[i] - low) / (high - low) : 0.5) * (pixels - 2 * MARGIN);
  });
  if (calm.matches && layout.stepsLeft > 0) return true;
  const share = calm.matches ? 1 : 0.12;
  let moving = false;
  for (const dot of dots.values()) {
    const [x, y] = scaled.map((place) => place(layout.index.get(dot.id)));
    dot.x = dot.x === undefined ? x : dot.x + share * (x - dot.x);
    dot.y = dot.y === undefined ? y : dot.y + share * (y - dot.y);
    dot.radius += share * (dot.size - dot.radius);
    moving ||= Math.hypot(x - dot.x, y - dot.y, dot.size - dot.radius) > 0.3;
  }
  return moving;
}

// There are more representatives than colours that an eye tells apart. So a hue follows the direction in which the
// representative's nodes lie, and related ones look alike. It is kept until they have moved far round.
function chooseColours() {
  const groups = Map.groupBy([...dots.values()].filter((dot) => dot.representative !== null), (dot) => dot.representative);
  for (const id of hues.keys()) if (!groups.has(id)) hues.delete(id);
  for (const [id, members] of groups) {
    const median = (values) => members.map((dot) => values[layout.index.get(dot.id)]).sort((a, b) => a - b)[members.length >> 1];
    const hue = (Math.atan2(median(layout.y), median(layout.x)) * 180) / Math.PI + 360;
    if (!hues.has(id) || Math.abs(((hue - hues.get(id) + 540) % 360) - 180) > 35) hues.set(id, hue);
  }
  const largest = [...groups].sort((a, b) => b[1].length - a[1].length).slice(0, 12);
  const buttons = largest.map(([id]) => {
    const button = nodeButton(id);
    button.style.setProperty("--tone", colour(id, theme("dot-lightness")));
    return button;
  });
  update(byId("legend"), [buttons.length && html("span", { class: "hint" }, "Representatives"), ...buttons]);
}

function colour(representative, lightness) {
  if (!hues.has(representative)) return "#8492ab";
  return `oklch(${Number(lightness) + (hashed(representative) - 0.5) * 0.16} 0.15 ${hues.get(representative)})`;
}

function paint() {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const pen = canvas.getContext("2d");
  pen.reset();
  pen.scale(devicePixelRatio, devicePixelRatio);
  const disc = (x, y, radius) => {
    pen.beginPath();
    pen.arc(x, y, radius, 0, 2 * Math.PI);
    pen.fill();
  };
  const lightness = theme("dot-lightness");
  for (const [representative, members] of Map.groupBy(dots.values(), (dot) => dot.representative)) {
    pen.fillStyle = colour(representative, lightness);
    pen.globalAlpha = highlighted === null || highlighted === representative ? 0.85 : 0.12;
    for (const dot of members) disc(dot.x, dot.y, dot.radius);
  }
  const centre = focus && placeOf(focus.centre);
  if (!centre || highlighted !== null) return;
  for (const [tone, members] of Map.groupBy(focus.others, (other) => other.tone)) {
    pen.strokeStyle = pen.fillStyle = theme(tone);
    for (const end of members.map(placeOf).filter(Boolean)) {
      pen.globalAlpha = Math.min(0.7, 3.2 / Math.sqrt(focus.others.length));
      pen.beginPath();
      pen.moveTo(centre.x, centre.y);
      const [dx, dy] = [end.x - centre.x, end.y - centre.y];
      pen.quadraticCurveTo(centre.x + dx / 2 - dy / 7, centre.y + dy / 2 + dx / 7, end.x, end.y);
      pen.stroke();
      disc(end.x, end.y, 1.6);
    }
  }
  pen.globalAlpha = 1;
  for (const [radius, tone] of [[9, "text"], [7, "card"], [4, "text"]]) {
    pen.fillStyle = theme(tone);
    disc(centre.x, centre.y, radius);
  }
}

function placeOf({ id, nearest }) {
  if (dots.has(id)) return dots.get(id);
  const [host, angle] = [dots.get(nearest), 2 * Math.PI * hashed(id)];
  return host && { x: host.x + 7 * Math.cos(angle), y: host.y + 7 * Math.sin(angle) };
}

export function dotAt({ offsetX, offsetY }) {
  let [best, reach] = [null, 14];
  for (const dot of dots.values()) {
    const distance = Math.hypot(dot.x - offsetX, dot.y - offsetY);
    if (distance < reach) [best, reach] = [dot, distance];
  }
  return best;
}

canvas.onpointermove = (event) => {
  const dot = dotAt(event);
  tip.hidden = !dot;
  canvas.style.cursor = dot ? "pointer" : "";
  if (!dot) return;
  const leader = dot.representative !== null && html("span", { class: "hint" }, `representative: ${dot.representative}`);
  update(tip, [html("b", { class: "id" }, dot.id), leader]);
  tip.style.left = `${Math.max(0, Math.min(dot.x + 12, canvas.clientWidth - tip.offsetWidth))}px`;
  tip.style.top = `${dot.y + 12}px`;
};
canvas.onpointerleave = () => (tip.hidden = true);
byId("legend").onpointerover = byId("legend").onpointerleave = (event) => {
  highlighted = event.target.dataset.node ?? null;
  redraw();
};
new ResizeObserver(redraw).observe(canvas);
matchMedia("(prefers-color-scheme: dark)").onchange = redraw;
