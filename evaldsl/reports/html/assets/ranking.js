// The targets in order, their quality against their cost, and what each varied name does.

import { h, section, sentence, table } from "./dom.js";
import { axisLabels, axisOf, intervalPlot, percent, tickText } from "./plots.js";

/** @type {(line: RankedData) => string} */
const rankTone = (line) => (line.mayBeBest ? "own" : "baseline");

/** @type {(ranking: RankingData, prefix: Child) => HTMLElement} */
export function rankingCard({ lines, metric, better, advice }, prefix) {
  const axis = axisOf(lines);
  const hasCost = lines.some((line) => line.cost !== null);
  const hasLatency = lines.some((line) => line.latency !== null);
  const headers = ["", "Target", axisLabels(axis), "Value", "May be best"];
  if (hasCost) headers.push("Cost per row");
  if (hasLatency) headers.push("Latency");
  const rows = lines.map((line, place) => {
    /** @type {Child[]} */
    const cells = [
      place + 1,
      [h(line.mayBeBest ? "b.own" : "b", line.target), h("small", line.scored)],
      intervalPlot(line, axis, rankTone(line)),
      [h("b", line.text), h("small", line.interval)],
      line.mayBeBest ? h("b.own", "yes") : h("span.quiet", "no"),
    ];
    if (hasCost) cells.push(line.costText);
    if (hasLatency) cells.push(line.latencyText);
    return cells;
  });
  return h(
    "div.card.ranking",
    h("h2", prefix, `Ranked by ${metric}, ${better} is better`),
    advice && h("p.advice", sentence(advice)),
    table(headers, rows, 3),
  );
}

/** @type {(ranking: RankingData) => HTMLElement | null} */
export function choiceSection(ranking) {
  const cards = [tradeOffCard(ranking), effectsCard(ranking)];
  if (!cards.some(Boolean)) return null;
  const lead = "What the targets cost, and what makes the difference between them.";
  return section("choice", "Choosing a target", lead, h("div.pair", cards));
}

/**
 * Choose what quality is plotted against. Where no cost is known, time stands in for it.
 * @type {(lines: RankedData[]) => "cost" | "latency" | null}
 */
function amountSpent(lines) {
  const valued = lines.filter((line) => line.value !== null);
  if (valued.some((line) => line.cost)) return "cost";
  if (valued.some((line) => line.latency)) return "latency";
  return null;
}

/** @type {(ranking: RankingData) => Child} */
function tradeOffCard({ lines, metric }) {
  const amount = amountSpent(lines);
  if (!amount) return null;
  const shown = [];
  for (const [place, line] of lines.entries()) {
    const spent = line[amount];
    if (line.value !== null && spent !== null) shown.push({ ...line, value: line.value, spent, place });
  }
  const across = axisOf(shown.map(({ spent }) => ({ value: spent })));
  const up = axisOf(shown);
  /** @type {(value: number) => string} */
  const height = (value) => percent(up.share(value));
  const points = shown.toReversed().map((line) => {
    const at = percent(across.share(line.spent));
    const title = `${line.target}: ${line.text}, ${amount === "cost" ? line.costText : line.latencyText}`;
    const ends = { "--up": height(line.low ?? line.value), "--to": height(line.high ?? line.value) };
    return [
      h(`i.whisker.${rankTone(line)}`, { "--at": at, ...ends }),
      h(`b.point.${rankTone(line)}`, { "--at": at, "--up": height(line.value), title }, h("span", line.place + 1)),
    ];
  });
  const levels = up.ticks.map((tick) => h("span.level", { "--up": height(tick) }, h("span", tickText(tick))));
  const label = `${metric} against ${amount}`;
  return h(
    "article.card",
    h("h3", label),
    h("p.quiet", "Each number is a place in the ranking. Filled dots may be the best, and lines are 95% intervals."),
    h("div.scatter", { role: "img", "aria-label": `${label}; the ranking has the same numbers` }, levels, points),
    h("div.across", axisLabels(across), h("small", amount === "cost" ? "dollars a row" : "seconds, the median")),
    shown.length < lines.length && h("p.quiet", `Targets without a known ${amount} or value are left out.`),
  );
}

/** @type {(ranking: RankingData) => Child} */
function effectsCard({ effects, metric }) {
  if (!effects.length) return null;
  const allLevels = effects.flatMap((effect) => effect.levels);
  const axis = axisOf(allLevels, [0]);
  const rows = effects.flatMap(({ name, levels }) =>
    levels.map((level, place) => [
      place === 0 && h("b", name),
      level.label,
      intervalPlot(level, axis, level.tone, true),
      [h("b", level.text), h("small", level.interval)],
    ]),
  );
  return h(
    "article.card.effects",
    h("h3", `Average effect on ${metric}`),
    h("p.quiet", "How the variants with each value differ from the average of all variants."),
    table(["Name", "Value", axisLabels(axis, true), "Effect"], rows, 3),
  );
}
