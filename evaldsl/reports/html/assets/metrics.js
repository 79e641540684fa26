// Each metric by target as a plotted interval, with its difference against a zero line, and its slices.

import { choose, chosen } from "./address.js";
import { counted, fold, grouped, h, section } from "./dom.js";
import { countLink, countLinks } from "./links.js";
import { arrowOf, axisLabels, axisOf, intervalPlot } from "./plots.js";

/** @type {(evaluation: EvalData) => HTMLElement | null} */
export function metricsSection(evaluation) {
  if (!evaluation.metrics.length) return null;
  const paired = evaluation.source && ` Changes are from ${evaluation.source}, paired row with row.`;
  const lead = ["Each dot is an estimate and each line its 95% interval.", paired];
  const cards = evaluation.metrics.map((metric) => metricCard(evaluation, metric));
  return section("metrics", "Metrics", lead, cards);
}

/** @type {(evaluation: EvalData, metric: MetricData) => HTMLElement} */
function metricCard(evaluation, metric) {
  const names = [...new Set([metric.headline ?? metric.name, metric.name])];
  const heading = h("h3", names.join(" and "), " ", h("code", metric.text));
  // A share or a strength has no value of its own, so its slices are not folded away.
  if (metric.slices.length > 0 && metric.lines.every((line) => line.value === null)) {
    return h("article.card.metric", heading, sliceTable(evaluation, metric));
  }
  return h(
    "article.card.metric",
    heading,
    figureTable(evaluation, metric, [{ name: null, lines: metric.lines }]),
    metric.slices.length > 0 && sliceFold(evaluation, metric),
  );
}

/** @type {(evaluation: EvalData, metric: MetricData) => Child} */
const sliceTable = (evaluation, metric) => [
  figureTable(evaluation, metric, metric.slices),
  metric.moreSlices > 0 && h("p.quiet", `${counted(metric.moreSlices, "more slice")} in the JSON summary.`),
];

const unfolded = () => chosen().open?.split(",") ?? [];

/** @type {(evaluation: EvalData, metric: MetricData) => HTMLElement} */
function sliceFold(evaluation, metric) {
  const { name, slicing, slices, moreSlices } = metric;
  const part = metric.isChecklist ? "tag" : "name";
  const by = slicing === null ? part : evaluation.slicings[slicing];
  const draw = () => sliceTable(evaluation, metric);
  const element = fold(`By ${by} (${grouped(slices.length + moreSlices)})`, draw, unfolded().includes(name));
  element.dataset.metric = name;
  element.addEventListener("toggle", () => {
    if (element.open === unfolded().includes(name)) return;
    const names = unfolded().filter((other) => other !== name);
    if (element.open) names.push(name);
    choose({ open: names.join(",") }, true);
  });
  return element;
}

/**
 * Open the slices that the address names, and no others.
 * @type {(parent: HTMLElement) => void}
 */
export function unfoldSlices(parent) {
  for (const element of parent.querySelectorAll("details")) {
    const { metric } = element.dataset;
    if (metric !== undefined) element.open = unfolded().includes(metric);
  }
}

/** @type {(kind: string, cells: Child) => HTMLElement} */
const gridRow = (kind, cells) => h(`div.line.${kind}`, { role: "row" }, cells);

/** @type {(kind: string, content: Child) => HTMLElement} */
const gridHeader = (kind, content) => h(`div.${kind}`, { role: "columnheader" }, content);

/** @type {(kind: string, ...content: Child[]) => HTMLElement} */
const gridCell = (kind, ...content) => h(`div.${kind}`, { role: "cell" }, content);

/**
 * `groups` are the slices, or one group without a name for the whole. They share their axes.
 * @param {EvalData} evaluation
 * @param {MetricData} metric
 * @param {{ name: string | null, lines: LineData[] }[]} groups
 */
function figureTable(evaluation, metric, groups) {
  const all = groups.flatMap((group) => group.lines);
  const changes = all.map((line) => line.change).filter((change) => change !== null);
  const levelAxis = axisOf(all, all.length > 1 ? [] : metric.span);
  const changeAxis = changes.length > 0 && axisOf(changes, [0]);
  const header = gridRow("head", [
    gridHeader("who", "Target"),
    gridHeader("level", "Value"),
    gridHeader("level-plot", axisLabels(levelAxis)),
    changeAxis && [
      gridHeader("change", "Change"),
      gridHeader("change-plot", axisLabels(changeAxis, true)),
      gridHeader("said", "Finding"),
    ],
  ]);
  const body = [];
  for (const { name, lines } of groups) {
    if (name !== null) body.push(gridRow("slice", h("div", { role: "rowheader" }, name)));
    for (const line of lines) {
      const cells = [
        levelCells(evaluation, line, levelAxis),
        changeAxis && changeCells(evaluation, line, changeAxis, name === null),
      ];
      body.push(gridRow(line.change ? "changed" : "unchanged", cells));
    }
  }
  const selector = changeAxis ? "div.figures.paired" : "div.figures";
  return h(selector, { role: "table", "aria-label": metric.name }, header, body);
}

/** @type {(part: IntervalData) => Child} */
const intervalText = ({ value, interval }) => value !== null && h("small", interval);

/** @type {(evaluation: EvalData, line: LineData, axis: Axis) => Child} */
function levelCells(evaluation, line, axis) {
  return [
    gridCell("who", h("b", line.target), h("small", countLinks(evaluation, line.counts))),
    gridCell("level", h("b", line.text), intervalText(line)),
    gridCell("level-plot", intervalPlot(line, axis, line.target === evaluation.source ? "baseline" : "own")),
  ];
}

/** @type {(evaluation: EvalData, line: LineData, axis: Axis, withAdvice: boolean) => Child} */
function changeCells(evaluation, line, axis, withAdvice) {
  const { change, moves = [], pairs } = line;
  const baseline = line.target === evaluation.source && h("span.unclear", "baseline");
  const plot = gridCell("change-plot", intervalPlot(change, axis, change?.tone ?? "", true));
  if (!change) return [gridCell("change"), plot, gridCell("said", baseline)];
  const isTested = change.p !== "-";
  const [finding, advice] = change.conclusion.split("; ");
  const evidence = [
    moves.length > 0 && [countLinks(evaluation, moves), isTested && " · "],
    isTested && h("span.unbroken", `p ${change.p}`),
  ];
  return [
    gridCell("change", h(`b.${change.tone}`, change.text), intervalText(change)),
    plot,
    gridCell(
      "said",
      baseline,
      h(`span.${change.tone}`, arrowOf(change.direction), finding),
      h("small", evidence),
      pairs && h("small", countLink(evaluation, pairs)),
      withAdvice && advice && h("small", advice),
    ),
  ];
}
