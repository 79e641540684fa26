// The targets in order, their quality against their cost, and what each varied name does.

import { h, section, sentence, table } from "./dom.js";
import { axisLabels, axisOf, intervalPlot, logAxisOf } from "./plots.js";

const WIDE_RATIO = 10; // amounts that differ by more than this factor get a log axis

/** @type {(line: RankedData) => string} */
const rankTone = (line) => (line.mayBeBest ? "own" : "baseline");

/** @type {(name: string) => Child} */
const breakableAtCommas = (name) => name.split(/(?<=,)/).map((part) => [part, h("wbr")]);

/** @type {(line: RankedData) => Child} */
const rankedName = (line) => [
  h(line.mayBeBest ? "b.own" : "b", breakableAtCommas(line.target)),
  line.recommended && [" ", h("span.recommended", "recommended")],
];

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
      [rankedName(line), h("small", line.scored)],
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
  return section("choice", "Choosing a target", lead, cards);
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

/**
 * Plot each target on a line of its own. In a scatter plot, variants that tie would cover each other.
 * @type {(ranking: RankingData) => Child}
 */
function tradeOffCard({ lines, metric, better }) {
  const amount = amountSpent(lines);
  if (!amount) return null;
  const amounts = lines.map((line) => line[amount]).filter((spent) => spent !== null);
  const positive = amounts.filter((spent) => spent > 0);
  const isWide = Math.max(...positive) > WIDE_RATIO * Math.min(...positive);
  const spentAxis = isWide ? logAxisOf(amounts) : axisOf([{ value: 0 }], amounts);
  const qualityAxis = axisOf(lines);

  const known = lines.filter((line) => line[amount] !== null);
  known.sort((a, b) => Number(a[amount]) - Number(b[amount]));
  const rows = [...known, ...lines.filter((line) => line[amount] === null)].map((line) =>
    h(
      "li",
      h("div.name", rankedName(line)),
      h("span.number", line.text),
      intervalPlot(line, qualityAxis, rankTone(line)),
      h("span.number", amount === "cost" ? line.costText : line.latencyText),
      intervalPlot({ value: line[amount] }, spentAxis, rankTone(line)),
    ),
  );
  const unit = amount === "cost" ? "Dollars a row" : "Median seconds";
  const header = h(
    "div.axes",
    h("span.title", metric, better && `, ${better} is better`),
    h("span.title", unit, isWide && ", log scale"),
    axisLabels(qualityAxis),
    axisLabels(spentAxis),
  );
  const order = `The ${amount === "cost" ? "cheapest" : "fastest"} come first.`;
  return h(
    "article.card.trade-off",
    h("h3", `${metric} against ${amount}`),
    h("p.quiet", order, " Targets in blue may be the best, and lines are 95% intervals."),
    header,
    h("ol", rows),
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
