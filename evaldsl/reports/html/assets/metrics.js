// Each metric by target as a plotted interval, with its difference against a zero line, and its slices.

import { rowsLink } from "./address.js";
import { counted, fold, grouped, h, section } from "./dom.js";
import { arrowOf, axisLabels, axisOf, intervalPlot } from "./plots.js";

export function metricsSection(evaluation) {
  if (!evaluation.metrics.length) return null;
  const paired = evaluation.source && ` Changes are from ${evaluation.source}, paired row with row.`;
  const lead = ["Each dot is an estimate and each line its 95% interval.", paired];
  return section(
    "metrics",
    "Metrics",
    lead,
    evaluation.metrics.map((metric) => metricCard(evaluation, metric)),
  );
}

function metricCard(evaluation, metric) {
  const slices = () => [
    figureTable(evaluation, metric, metric.slices),
    metric.moreSlices > 0 && h("p.quiet", `${counted(metric.moreSlices, "more slice")} in the JSON summary.`),
  ];
  const title = `By ${evaluation.slicings[metric.slicing] ?? "name"} (${grouped(metric.slices.length + metric.moreSlices)})`;
  const names = [...new Set([metric.headline ?? metric.name, metric.name])];
  return h(
    "article.card.metric",
    h("h3", names.join(" and "), " ", h("code", metric.text)),
    figureTable(evaluation, metric, [{ name: null, lines: metric.lines }]),
    metric.slices.length > 0 && fold(title, slices),
  );
}

const gridRow = (kind, cells) => h(`div.line.${kind}`, { role: "row" }, cells);

/** `groups` are the slices, or one group without a name for the whole. They share their axes. */
function figureTable(evaluation, metric, groups) {
  const lines = groups.flatMap((group) => group.lines);
  const changes = lines.map((line) => line.change).filter(Boolean);
  const axes = {
    level: axisOf(lines, lines.length > 1 ? [] : metric.span),
    change: changes.length > 0 && axisOf(changes, [0]),
  };
  const heading = (kind, content) => h(`div.${kind}`, { role: "columnheader" }, [content]);
  const header = gridRow("head", [
    heading("who", "Target"),
    heading("level", "Value"),
    heading("level-plot", axisLabels(axes.level)),
    axes.change && [
      heading("change", "Change"),
      heading("change-plot", axisLabels(axes.change, true)),
      heading("said", "Finding"),
    ],
  ]);
  const body = groups.map(({ name, lines }) => {
    const slice = name !== null && metric.slicing !== null ? `${metric.slicing}:${name}` : null;
    const title = slice ? h("a", { href: rowsLink(evaluation, { slice }) }, name) : name;
    return [
      name !== null && gridRow("slice", h("div", { role: "rowheader" }, [title])),
      lines.map((line) => {
        const filters = { score: metric.score, target: line.target, slice };
        return figureLine(line, axes, evaluation, (show) => rowsLink(evaluation, { ...filters, show }), metric);
      }),
    ];
  });
  return h(`div.figures.${axes.change ? "paired" : ""}`, { role: "table", "aria-label": metric.name }, header, body);
}

function figureLine(line, axes, evaluation, linkFor, metric) {
  const cell = (kind, ...content) => h(`div.${kind}`, { role: "cell" }, content);
  const interval = (part) => part.value !== null && h("small", part.interval);
  const { change } = line;
  const isBaseline = line.target === evaluation.source;
  const scored = line.unscored ? h("a.warned", { href: linkFor("unscored") }, line.scored) : line.scored;
  const moved = (show) => {
    const text = `${grouped(change[show])} ${show}`;
    const listed = metric.score && evaluation.sides.some((side) => side.reference !== null);
    return change[show] && listed ? h("a.unbroken", { href: linkFor(show) }, text) : text;
  };
  const tested = change?.p !== "-";
  const [conclusion, advice] = change?.conclusion.split("; ") ?? [];
  return gridRow(change ? "changed" : "unchanged", [
    cell("who", h("b", line.target), h("small", [scored])),
    cell("level", h("b", line.text), interval(line)),
    cell("level-plot", intervalPlot(line, axes.level, isBaseline ? "baseline" : "own")),
    axes.change && [
      cell("change", change && [h(`b.${change.tone}`, change.text), interval(change)]),
      cell("change-plot", intervalPlot(change, axes.change, change?.tone ?? "", true)),
      cell(
        "said",
        isBaseline && h("span.unclear", "baseline"),
        change && [
          h(`span.${change.tone}`, arrowOf(change.direction), conclusion),
          h(
            "small",
            change.rose !== null && [moved("rose"), ", ", moved("fell"), tested && " · "],
            tested && h("span.unbroken", `p ${change.p}`),
          ),
          line.pairs && h("small", line.pairs),
          advice && metric.lines.includes(line) && h("small", advice),
        ],
      ),
    ],
  ]);
}
