// Each metric over time. Targets differ by the shape of their marks as well as by colour.

import { h, svg, when } from "./dom.js";
import { axisOf, percent, tickText } from "./plots.js";

const MOST_PLOTTED = 40;
const SHAPES = ["●", "■", "▲", "◆", "▼", "★"];

/** `runs` come latest first. */
export function trendCards(runs) {
  const charts = new Map();
  for (const run of runs) {
    for (const point of run.points) {
      const id = JSON.stringify([run.spec, point.eval, point.metric]);
      if (!charts.has(id)) charts.set(id, []);
      charts.get(id).push({ ...point, run });
    }
  }
  return [...charts.values()].map(trendCard);
}

function trendCard(all) {
  const runs = [...new Set(all.map((point) => point.run))].slice(0, MOST_PLOTTED).reverse();
  const points = all.filter((point) => runs.includes(point.run));
  const targets = [...new Set(points.map((point) => point.target))];
  const axis = axisOf(points);
  const y = (value) => percent(1 - axis.share(value));
  const series = targets.map((target, place) => {
    const aside = ((place - (targets.length - 1) / 2) * 0.4) / Math.max(targets.length, runs.length < 8 ? 6 : 0);
    const x = (point) => percent((runs.indexOf(point.run) + 0.5 + aside) / runs.length);
    const own = points.filter((point) => point.target === target);
    const marks = own.map((point, at) => {
      const before = own[at + 1];
      const joined = before && String(before.meaning) === String(point.meaning);
      const label = `${point.run.name ?? point.run.id}, ${target}: ${point.text} (${point.interval}), ${point.scored}`;
      return [
        joined && svg("line.path", { x1: x(before), y1: y(before.value), x2: x(point), y2: y(point.value) }),
        svg("line.whisker", {
          x1: x(point),
          x2: x(point),
          y1: y(point.low ?? point.value),
          y2: y(point.high ?? point.value),
        }),
        svg(
          "a",
          { href: `/runs/${encodeURIComponent(point.run.id)}`, "aria-label": label, tabindex: -1 },
          svg("title", label),
          svg("text.mark", { x: x(point), y: y(point.value) }, SHAPES[place % SHAPES.length]),
        ),
      ];
    });
    return svg(`g.series-${place % SHAPES.length}`, marks);
  });
  const rules = axis.ticks.map((tick) => [
    svg("line.rule", { x1: 0, x2: "100%", y1: y(tick), y2: y(tick) }),
    svg("text.tick", { x: -8, y: y(tick) }, tickText(tick)),
  ]);
  const legend = targets.map((target, place) => {
    const shape = h(`span.series-${place % SHAPES.length}`, SHAPES[place % SHAPES.length]);
    return h("span", shape, ` ${target} `, h("b", points.find((point) => point.target === target).text));
  });
  const [{ metric, eval: name, run }] = points;
  return h(
    "article.card.trend",
    h("h3", metric, " ", h("code", `${name} in ${run.spec}`)),
    h("div.legend", legend),
    h("div.chart", svg("svg", rules, series)),
    h("div.ends", h("small", when(runs[0].started)), runs.length > 1 && h("small", when(runs.at(-1).started))),
  );
}
