// What the run cost, how long its targets took, and what it was made from.

import { fold, h, section, sentence, table } from "./dom.js";
import { axisLabels, axisOf, intervalPlot } from "./plots.js";

/** @type {(data: ReportData, evaluation: EvalData | undefined) => HTMLElement | null} */
export function costSection({ usage, run }, evaluation) {
  const cards = [usage && usageCard(usage), evaluation && latencyCard(evaluation.latencies)];
  if (!cards.some(Boolean)) return null;
  const lead = sentence(usage?.text ?? "calls and cost are recorded only when a run ends");
  if (run.seconds !== null) {
    lead.push(` The run took ${run.seconds.toLocaleString("en-US", { maximumFractionDigits: 1 })} s.`);
  }
  return section("cost", "Cost and latency", lead, cards);
}

/** @type {(usage: UsageData) => Child} */
function usageCard({ shares }) {
  if (!shares.length) return null;
  const rows = shares.map((share) => [[share.name, " ", h("small", share.model)], ...share.cells]);
  return h("article.card", table(["For", "Cost", "Calls", "Cached", "Tokens in", "Tokens out"], rows, 1));
}

/** @type {(latencies: LatencySpread[]) => Child} */
function latencyCard(latencies) {
  if (!latencies.length) return null;
  const axis = axisOf(latencies, [0]);
  const rows = latencies.map((spread) => [spread.target, intervalPlot(spread, axis, "own"), ...spread.cells]);
  return h(
    "article.card.latency",
    h("h3", "Seconds to answer"),
    h("p.quiet", "The dot is the median, and the line runs from the 5th percentile to the 95th."),
    table(["Target", axisLabels(axis), "Median", "95th", "Slowest"], rows, 2),
  );
}

/** @type {(data: ReportData, evaluation: EvalData | undefined) => HTMLElement | null} */
export function setupSection({ sources }, evaluation) {
  const described = evaluation?.sides.filter((side) => side.description) ?? [];
  if (!described.length && !sources.length) return null;
  const rows = described.map((side) => [h("b", side.target), side.description]);
  const files = sources.map(([name, text]) => fold(h("code", name), () => h("pre", text)));
  const card = h("article.card", rows.length > 0 && table(["Target", "What it is"], rows), files);
  return section("setup", "Setup", evaluation?.description || "What the run was made from.", card);
}
