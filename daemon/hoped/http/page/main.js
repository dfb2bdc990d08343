import { Refused, ask, hasToken, setToken } from "./api.js";
import { byId, html, update } from "./dom.js";
import { compact, whole } from "./format.js";
import { dotAt, dots, showMap } from "./map.js";
import { selected, showAmbiguous, showSelected } from "./nodes.js";
import { eventRate, newestTime, showTrends } from "./trends.js";

const main = document.querySelector("main");
let status = null;
let ambiguous = [];
let mapped = null;

function showState(text, tone, problems) {
  byId("state").className = tone;
  update(byId("state"), [document.createTextNode(text)]);
  update(byId("problems"), [document.createTextNode(problems.join(" · "))]);
  byId("problems").hidden = !problems.length;
}

async function pollStatus() {
  const recent = await ask("page/history", { after: newestTime() });
  status = recent.status;
  main.hidden = false;
  main.className = "";
  byId("sign-in").hidden = true;
  showTrends(recent);
  const faults = [status.refresh_failed && "the last refresh failed", status.converged === false && "the last refresh missed its tolerance"];
  const problems = status.problems.length ? status.problems : faults.filter(Boolean);
  if (status.ready && !problems.length) showState("live", "green", []);
  else showState(status.ready ? "degraded" : "not ready", "orange", problems);
  byId("summary").textContent = [
    status.proximity,
    status.dim && `${status.dim} dimensions`,
    `refresh ${whole(status.version)}`,
    `epoch ${status.epoch}`,
    status.events && `${compact(Math.round(eventRate()))} events/s`,
    status.rejected && `${whole(status.rejected)} rejected`,
  ].filter(Boolean).join(" · ");
}

async function pollNodes() {
  if (main.hidden) return;
  const [map, top] = await Promise.all([ask("page/map"), ask("ambiguous", { k: 10 })]);
  // The layout rests while the graph does.
  if (mapped !== (mapped = JSON.stringify(map))) showMap(map.nodes, status.nodes);
  ambiguous = top.results;
  const opening = ambiguous[0] ?? map.nodes[0];
  if (selected() === null && opening) history.replaceState(null, "", `#${new URLSearchParams({ node: opening.id })}`);
  showAmbiguous(ambiguous);
  await showSelected();
}

function report(error) {
  if (error instanceof Refused && error.status === 401) {
    main.hidden = true;
    byId("sign-in").hidden = false;
    byId("refusal").textContent = hasToken() ? "That token is wrong." : "";
    return showState("locked", "orange", []);
  }
  main.className = "stale";
  showState("offline", "red", [`No answer from hoped (${error.message}). Trying again.`]);
}

async function repeat(poll, seconds) {
  if (!document.hidden) await poll().catch(report);
  setTimeout(repeat, seconds * 1000, poll, seconds);
}

function select(id) {
  if (id !== undefined) location.hash = new URLSearchParams({ node: id });
}

document.onclick = (event) => select(event.target.matches("canvas") ? dotAt(event)?.id : event.target.dataset.node);
window.onhashchange = () => {
  byId("node").scrollTop = 0;
  showAmbiguous(ambiguous);
  showSelected().catch(report);
};
byId("search").onsubmit = (event) => {
  event.preventDefault();
  select(byId("query").value);
};
byId("query").oninput = ({ target }) => {
  const matches = [...dots.keys()].filter((id) => id.toLowerCase().includes(target.value.toLowerCase()));
  update(byId("suggestions"), matches.slice(0, 8).map((id) => html("option", { value: id })));
};
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  setToken(byId("token").value.trim());
  location.reload();
};

await repeat(pollStatus, 1);
repeat(pollNodes, 2);
