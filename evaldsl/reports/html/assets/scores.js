// How each score's values are spread. Every bar leads to its rows.

import { linkTo } from "./address.js";
import { h, section, table } from "./dom.js";
import { percent } from "./plots.js";

/** @type {(side: SideData) => string} */
export const sideName = (side) => (side.earlier ? `${side.target}, before` : side.target);

/** @type {(evaluation: EvalData) => HTMLElement | null} */
export function scoresSection(evaluation) {
  if (!evaluation.scores.length) return null;
  const cards = evaluation.scores.map((score) => scoreCard(evaluation, score));
  const lead = "How many outputs got each value. Choose a bar to read its rows.";
  return section("scores", "Scores", lead, h("div.cards", { "--sides": evaluation.sides.length }, cards));
}

/** @type {(evaluation: EvalData, score: ScoreDistribution) => HTMLElement} */
function scoreCard(evaluation, score) {
  const allBars = score.bars.flat();
  const most = Math.max(1, ...allBars.map((bar) => bar.outputs));
  const skipped = score.bins.length - 2; // the last two bins
  const unscored = skipped + 1;

  /** @type {(side: SideData, bin: number) => string} */
  function toneOf(side, bin) {
    if (bin === unscored) return "warned";
    if (bin === skipped || side.earlier || side.target === evaluation.source) return "baseline";
    return "own";
  }

  /** @type {(bar: DistributionBar, tone: string) => HTMLElement} */
  function drawnBar({ outputs, text, set }, tone) {
    const content = [h("span", text), h("i", { "--share": percent(outputs / most), hidden: !outputs })];
    if (!set) return h(`span.bar.${tone}`, content);
    return h(`a.count.bar.${tone}`, { href: linkTo({ eval: evaluation.name, set }) }, content);
  }

  const highestFirst = [...score.bins.keys()].slice(0, skipped).reverse();
  const absent = [skipped, unscored].filter((bin) => score.bars.some((bars) => bars[bin].outputs));
  const rows = [...highestFirst, ...absent].map((bin) => [
    score.bins[bin],
    ...evaluation.sides.map((side, place) => drawnBar(score.bars[place][bin], toneOf(side, bin))),
  ]);
  return h(
    "article.card.spread",
    { "--digits": Math.max(...allBars.map((bar) => bar.text.length)) },
    h("h3", score.name, " ", h("code", score.text)),
    table(["Value", ...evaluation.sides.map(sideName)], rows),
  );
}
