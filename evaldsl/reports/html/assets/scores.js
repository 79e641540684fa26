// How each score's values are spread. Every bar leads to its rows.

import { rowsLink } from "./address.js";
import { grouped, h, section, table } from "./dom.js";
import { percent } from "./plots.js";

export const sideName = (side) => (side.earlier ? `${side.target}, before` : side.target);

export function scoresSection(evaluation) {
  const cards = evaluation.scores.map((score) => scoreCard(evaluation, score));
  const lead = "How many outputs got each value. Choose a bar to read them.";
  return (
    cards.length > 0 && section("scores", "Scores", lead, h("div.cards", { "--sides": evaluation.sides.length }, cards))
  );
}

function scoreCard(evaluation, score) {
  const most = Math.max(1, ...score.counts.flat());
  const values = score.bins.length - 2; // the last two bins are "skipped" and "unscored"
  const absent = [values, values + 1].filter((bin) => score.counts.some((counts) => counts[bin]));
  const highestFirst = Array.from({ length: values }, (_, place) => values - 1 - place);
  const bar = (bin) => (side, place) => {
    const count = score.counts[place][bin];
    const filters = { score: score.name, value: score.bins[bin], target: side.target };
    const href = count > 0 && !side.earlier && rowsLink(evaluation, filters);
    const kind =
      bin > values
        ? "warned"
        : bin === values || side.earlier || side.target === evaluation.source
          ? "baseline"
          : "own";
    const content = [h("span", grouped(count)), h("i", { "--share": percent(count / most), hidden: !count })];
    return h(`${href ? "a" : "span"}.bar.${kind}`, { href }, content);
  };
  const rows = [...highestFirst, ...absent].map((bin) => [score.bins[bin], ...evaluation.sides.map(bar(bin))]);
  const headers = ["Value", ...evaluation.sides.map(sideName)];
  return h(
    "article.card.spread",
    { "--digits": grouped(most).length },
    h("h3", score.name, " ", h("code", score.text)),
    table(headers, rows),
  );
}
