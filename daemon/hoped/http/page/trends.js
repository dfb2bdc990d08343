import { Chart } from "./chart.js";
import { byId } from "./dom.js";
import { compact, decimal, duration, percent, whole } from "./format.js";

const KEPT_SECONDS = 3600;
const EARLIER_SPECTRA = 8;

const charts = {
  quality: new Chart("Next-edge hits", "How often a new edge's target was among its source's top 100 just before it came: by the vectors (blue), and by popularity (orange).", percent),
  growth: new Chart("Growth", "Edges (blue) and nodes (green) in the graph.", compact),
  lag: new Chart("Lag", "Input records not yet read (blue), and output records not yet sent (orange).", compact),
  latency: new Chart("Latency", "From an edge's arrival until its endpoints' new vectors are published.", duration),
  error: new Chart("Approximation error", "How much of the proximity matrix the vectors miss, in Frobenius norm. A sparse graph keeps this high; watch for jumps.", percent),
  drift: new Chart("Drift", "How far each refresh moved the vectors, relative to their size.", percent),
  spectrum: new Chart("Spectrum", "Singular values by rank, on a logarithmic axis. Faint lines are earlier refreshes. A new dense group shows as a jump.", decimal),
};
byId("trends").append(...Object.values(charts).map((chart) => chart.card));

let samples = [];
let refreshes = [];

/** The server's time at the newest sample, or 0. */
export const newestTime = () => samples.at(-1)?.time ?? 0;

export function showTrends(recent) {
  samples.push(...recent.samples);
  refreshes.push(...recent.refreshes);
  const now = newestTime();
  samples = samples.filter((sample) => sample.time > now - KEPT_SECONDS);
  refreshes = refreshes.slice(-240);

  const { status } = recent;
  // The status can be a second ahead of the server's history.
  const shown = status.version > refreshes.at(-1)?.version ? [...refreshes, { ...status, time: now }] : refreshes;
  const overTime = (entries) => ({
    from: Math.min(entries[0]?.time ?? now, now - 10),
    to: now,
    label: (time) => (now - time < 0.5 ? "now" : `${duration(now - time)} ago`),
  });
  const line = (entries, name, style) => ({
    style,
    points: entries.filter((entry) => entry[name] !== null).map((entry) => [entry.time, entry[name]]),
  });
  const known = (value, format) => (value === null || value === undefined ? null : format(value));

  const hits = samples.filter((sample) => sample.next_edges).map(({ time, next_edges }) => ({ time, ...next_edges }));
  charts.quality.show({
    figure: known(status.next_edges?.vectors, percent),
    unit: "in the top 100",
    note: status.next_edges ? `${percent(status.next_edges.popularity)} by popularity` : "no edge ranked here yet",
    noteStyle: status.next_edges ? "orange" : "",
    lines: [line(hits, "vectors", "blue"), line(hits, "popularity", "orange")],
    axis: overTime(hits),
  });
  charts.growth.show({
    figure: status.edges < 1e6 ? whole(status.edges) : compact(status.edges),
    unit: "edges",
    note: `${whole(status.nodes)} nodes`,
    noteStyle: "green",
    lines: [line(samples, "edges", "blue"), line(samples, "nodes", "green")],
    axis: overTime(samples),
  });
  charts.lag.show({
    figure: compact(status.input_lag),
    unit: "to read",
    note: `${compact(status.publish_backlog)} to send`,
    noteStyle: "orange",
    lines: [line(samples, "input_lag", "blue"), line(samples, "publish_backlog", "orange")],
    axis: overTime(samples),
  });
  charts.latency.show({
    figure: known(status.update_latency_seconds, duration),
    note: "from edge to vector",
    lines: [line(samples, "update_latency_seconds", "green")],
    axis: overTime(samples),
  });
  charts.error.show({
    figure: known(status.approximation_error, percent),
    note: status.residual === null ? "no refresh yet" : `solver residual ${decimal(status.residual)}`,
    lines: [line(shown, "approximation_error", "violet")],
    band: 0.02,
    axis: overTime(shown),
  });
  charts.drift.show({
    figure: known(status.drift, percent),
    note: status.refresh_seconds === null ? "no refresh yet" : `in a refresh of ${duration(status.refresh_seconds)}`,
    lines: [line(shown, "drift", "orange")],
    axis: overTime(shown),
  });

  const spectrum = (values, style) => ({ style, points: values.map((value, index) => [index + 1, value]) });
  const stride = Math.ceil(refreshes.length / EARLIER_SPECTRA);
  const earlier = refreshes.filter((_, index) => index % stride === 0);
  charts.spectrum.show({
    figure: known(status.singular_values[0], decimal),
    unit: "largest",
    note: "faint: earlier refreshes",
    lines: [
      spectrum(status.singular_values, "violet"),
      ...earlier.map((refresh) => spectrum(refresh.singular_values, "violet earlier")),
    ],
    axis: { from: 1, to: status.singular_values.length || 1, warp: Math.log, label: (rank) => `rank ${rank}` },
  });
}

/** Events a second, over the last few samples. */
export function eventRate() {
  const [first, last] = [samples.at(-6) ?? samples[0], samples.at(-1)];
  return first === last ? 0 : Math.max(0, last.events - first.events) / (last.time - first.time);
}
