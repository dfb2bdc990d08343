// The two panels about single nodes: the selected one, and the most ambiguous.

import { Refused, ask } from "./api.js";
import { byId, html, nodeButton, svg, update } from "./dom.js";
import { decimal } from "./format.js";
import { showFocus } from "./map.js";

const GROUP_TONES = ["green", "orange"];
const GROUP_SHOWN = 100;
const RANKED_BY = { vectors: "likely new targets", "vectors-and-trend": "likely new targets, with the trend", popularity: "popular targets", trend: "trending targets" };

export const selected = () => new URLSearchParams(location.hash.slice(1)).get("node");

function ranked(id, value, largest, tone) {
  const bar = html("div", { class: `bar ${tone}` });
  bar.style.width = `${Math.max(1, (100 * value) / largest || 0).toFixed(0)}%`;
  return html("div", { class: "ranked" }, nodeButton(id), html("div", {}, bar), html("span", {}, decimal(value)));
}

function groups(split, limit) {
  return (split ?? []).map((members, side) => {
    const more = members.length > limit && html("span", { class: "hint" }, "…");
    const chips = html("div", { class: "chips" }, ...members.slice(0, limit).map(nodeButton), more);
    return html("div", { class: `group ${GROUP_TONES[side]}` }, html("b", {}, String(members.length)), chips);
  });
}

function vector(name, values, tone) {
  const largest = Math.max(...values.map(Math.abs)) || 1;
  const bars = values.map((value, i) => `M${i} 0v${(-value / largest).toFixed(2)}h.75V0z`).join("");
  const frame = { viewBox: `0 -1 ${values.length} 2`, preserveAspectRatio: "none", role: "img", "aria-label": `${name} vector` };
  return html("div", { class: `vector ${tone}` }, html("span", { class: "hint" }, name), svg("svg", frame, svg("path", { d: bars })));
}

function section(name, title, note, children) {
  return html("section", { "data-part": name }, html("h3", {}, title, html("span", {}, note)), ...children);
}

export async function showSelected() {
  const id = selected();
  if (id === null) return;
  let node, recommended, similar;
  try {
    const answers = [ask("node", { id }), ask("node/recommend", { id, k: 6 }), ask("node/similar", { id, k: 3 })];
    [node, recommended, similar] = await Promise.all(answers);
  } catch (error) {
    if (!(error instanceof Refused && error.status === 404)) throw error;
    if (id !== selected()) return;
    update(byId("node"), [html("p", { class: "hint" }, `There is no node “${id}”. An id must match exactly, with its type if it has one, as in user:7.`)]);
    return showFocus(null);
  }
  const linked = [
    ...recommended.results.map((match) => ({ id: match.id, tone: "blue" })),
    ...(node.split ?? []).flatMap((members, side) => members.slice(0, GROUP_SHOWN).map((member) => ({ id: member, tone: GROUP_TONES[side] }))),
  ];
  const { nearest } = await ask("page/nearest", {}, { ids: [id, ...linked.map((other) => other.id)] });
  if (id !== selected()) return;
  showFocus({ id, nearest: nearest[0] }, linked.map((other, i) => ({ ...other, nearest: nearest[i + 1] })));

  const list = (answer, largest, tone) => [
    ...answer.results.map((match) => ranked(match.id, match.score, largest, tone)),
    answer.message && html("p", { class: "hint" }, answer.message),
  ];
  const shares = node.described_by.slice(0, 3).map((share) => ranked(share.id, share.weight, 1, "violet"));
  update(byId("node"), [
    html("h2", { class: "id", title: id }, id),
    vector("source", node.source, "blue"),
    vector("target", node.target, "violet"),
    section("recommended", "Recommended", RANKED_BY[recommended.ranked_by], list(recommended, recommended.results[0]?.score, "blue")),
    section("similar", "Similar", "by cosine", list(similar, 1, "blue")),
    shares.length && section("described", "Described by", "its representatives", shares),
    node.ambiguity !== null && section("split", "Ambiguity", `${decimal(node.ambiguity)}${node.split ? ", with these two groups" : ""}`, groups(node.split, GROUP_SHOWN)),
  ]);
}

export function showAmbiguous(nodes) {
  const items = nodes.map(({ id, score, split }) =>
    html("li", { class: id === selected() ? "selected" : "" }, ranked(id, score, nodes[0].score, "red"), ...groups(split, 6)),
  );
  update(byId("ambiguous"), items.length ? items : [html("li", { class: "hint" }, "None yet, or the scores are switched off.")]);
}
