// Each metric over time. Targets differ by the shape of their marks as well as by colour.

import { fill, h, svg, when } from "./dom.js";
import { axisOf, percent, tickText } from "./plots.js";

/** @typedef {TrendPointData & { run: StoredRunData }} RunPoint */
/** @typedef {{ link: SVGElement, place: number }} TrendMark */

const MOST_PLOTTED = 40;
const SHAPES = ["●", "■", "▲", "◆", "▼", "★"];

/**
 * `runs` come latest first. Each spec has a name of its own.
 * @type {(runs: StoredRunData[]) => HTMLElement[]}
 */
export function trendCards(runs) {
  const points = runs.flatMap((run) => run.points.map((point) => ({ ...point, run })));
  const charts = Map.groupBy(points, (point) => JSON.stringify([point.run.spec, point.eval, point.metric]));
  return [...charts.values()].map(trendCard);
}

/**
 * Make a chart one stop of Tab, and return its handler of keys. `marks` has each target's marks in the order of time.
 * @type {(marks: TrendMark[][]) => (event: KeyboardEvent) => void}
 */
function steppedByKeys(marks) {
  marks[0].at(-1)?.link.setAttribute("tabindex", "0");
  return (event) => {
    const series = marks.findIndex((own) => own.some((mark) => mark.link === event.target));
    const own = marks[series];
    const at = own.findIndex((mark) => mark.link === event.target);
    const current = own[at];
    /** @type {(mark: TrendMark) => number} */
    const distance = (mark) => Math.abs(mark.place - current.place);
    /** @type {(others?: TrendMark[]) => TrendMark | undefined} */
    const nearest = (others = []) => others.toSorted((a, b) => distance(a) - distance(b))[0];
    /** @type {Record<string, TrendMark | undefined>} */
    const steps = {
      ArrowLeft: own[at - 1],
      ArrowRight: own[at + 1],
      Home: own[0],
      End: own.at(-1),
      ArrowUp: nearest(marks[series - 1]),
      ArrowDown: nearest(marks[series + 1]),
    };
    if (!(event.key in steps) || event.altKey || event.metaKey) return;
    event.preventDefault();
    const { link } = steps[event.key] ?? current;
    current.link.setAttribute("tabindex", "-1");
    link.setAttribute("tabindex", "0");
    link.focus();
  };
}

/** @type {(all: RunPoint[]) => HTMLElement} */
function trendCard(all) {
  const runs = [...new Set(all.map((point) => point.run))].slice(0, MOST_PLOTTED).reverse();
  const points = all.filter((point) => runs.includes(point.run));
  const byTarget = [...Map.groupBy(points, (point) => point.target)];
  const axis = axisOf(points);
  /** @type {(value: number | null) => string} */
  const y = (value) => percent(1 - axis.share(Number(value)));
  const readout = h("p.readout", h("span.quiet", "Point at a mark, or use Tab and the arrow keys."));
  /** @type {TrendMark[][]} */
  const marks = byTarget.map(() => []);
  const series = byTarget.map(([target, own], place) => {
    const slots = Math.max(byTarget.length, runs.length < 8 ? 6 : 0);
    const aside = ((place - (byTarget.length - 1) / 2) * 0.4) / slots;
    /** @type {(point: RunPoint) => string} */
    const x = (point) => percent((runs.indexOf(point.run) + 0.5 + aside) / runs.length);
    const drawn = own.map((point, at) => {
      const { run, value } = point;
      const before = own.at(at + 1);
      const isJoined = before && String(before.meaning) === String(point.meaning);
      const figure = `${target} ${point.text} (${point.interval}), ${point.scored}`;
      const label = `${run.name ?? run.id}, ${when(run.started)}: ${figure}`;
      const show = () => fill(readout, label);
      const link = svg(
        "a",
        { href: `/runs/${encodeURIComponent(run.id)}`, "aria-label": label, tabindex: -1, onfocus: show },
        svg("circle", { cx: x(point), cy: y(value), r: 8, onpointerenter: show }),
        svg("text.mark", { x: x(point), y: y(value) }, SHAPES[place % SHAPES.length]),
      );
      marks[place].unshift({ link, place: runs.indexOf(run) });
      return [
        isJoined && svg("line.path", { x1: x(before), y1: y(before.value), x2: x(point), y2: y(value) }),
        svg("line.whisker", { x1: x(point), x2: x(point), y1: y(point.low ?? value), y2: y(point.high ?? value) }),
        link,
      ];
    });
    return svg(`g.series-${place % SHAPES.length}`, drawn);
  });
  const rules = axis.ticks.map((tick) => [
    svg("line.rule", { x1: 0, x2: "100%", y1: y(tick), y2: y(tick) }),
    svg("text.tick", { x: -8, y: y(tick) }, tickText(tick)),
  ]);
  const legend = byTarget.map(([target, [latest]], place) => {
    const shape = h(`span.series-${place % SHAPES.length}`, SHAPES[place % SHAPES.length]);
    return h("span", shape, ` ${target} `, h("b", latest.text));
  });
  const [{ metric, eval: name, run: latestRun }] = points;
  return h(
    "article.card.trend",
    h("h3", metric, " ", h("code", `${name} in ${latestRun.spec}`)),
    h("div.legend", legend),
    h("div.chart", { onkeydown: steppedByKeys(marks) }, svg("svg", rules, series)),
    h("div.ends", h("small", when(runs[0].started)), runs.length > 1 && h("small", when(latestRun.started))),
    readout,
  );
}
