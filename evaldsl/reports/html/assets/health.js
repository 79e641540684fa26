// Whether the scores can be trusted: unscored rows by reason, the judge's steadiness, and its agreement with people.

import { choose, chosen, isPlainClick, linkTo } from "./address.js";
import { grouped, h, icon, notice, phrase, section, table } from "./dom.js";
import { filtersIn } from "./filters.js";
import { countLink } from "./links.js";

/** @type {(evaluation: Evaluation) => HTMLElement} */
export function healthSection(evaluation) {
  const calibrations = evaluation.health.calibrations.map((calibration) => calibrationCard(evaluation, calibration));
  const lead = "A failure is never a score: it is counted here, and left out of the figures.";
  return section("health", "Health", lead, unscoredCard(evaluation), notesCard(evaluation), calibrations);
}

/**
 * Draw a link that opens a row under these filters. Those that the reader chose earlier might hide the example.
 * @type {(evaluation: EvalData, key: string, filters: ChoiceChanges) => HTMLElement}
 */
function exampleLink(evaluation, key, filters) {
  /** @type {(event: MouseEvent) => void} */
  function onclick(event) {
    if (!isPlainClick(event)) return;
    event.preventDefault();
    const cleared = Object.keys(filtersIn(chosen())).map((name) => [name, null]);
    choose({ ...Object.fromEntries(cleared), ...filters, row: key });
  }
  return h("a.key", { href: linkTo({ eval: evaluation.name, ...filters, row: key }), onclick }, `Row ${key}`);
}

/** @type {(evaluation: Evaluation) => HTMLElement} */
function unscoredCard(evaluation) {
  const { unscored } = evaluation.health;
  if (!unscored.length) return h("p.card.fine", icon("passed"), "No row is unscored.");
  const rows = [];
  for (const { target, total, causes } of unscored) {
    rows.push([h("b", target), h("b", "all causes"), h("b", countLink(evaluation, total)), "", ""]);
    for (const { cause, count, scores, key, reasons } of causes) {
      const example = h("div.example", exampleLink(evaluation, key, { set: count.set }), ": ", phrase(reasons.join("; ")));
      rows.push(["", cause, countLink(evaluation, count), scores.join(", "), example]);
    }
  }
  return h(
    "article.card.unscored",
    h("h3", "Unscored rows ", h("small", "Each row is counted once, under all of its causes together.")),
    table(["Target", "Cause", "Count", "Scores", "First example"], rows),
  );
}

/** @type {(evaluation: Evaluation) => Child} */
function notesCard({ name, health, rows }) {
  if (!health.notes.length) return null;
  const items = health.notes.map((note) => h("li", phrase(note)));
  const isSplit = rows.some((row) => row.entries.some((entry) => entry.scores.some((score) => score?.split)));
  const link = h("a", { href: linkTo({ eval: name, show: "split" }) }, "Read the rows where the judge was split");
  return h("article.card", h("h3", "Notes"), h("ul.notes", items), isSplit && h("p", link));
}

/** @type {(evaluation: Evaluation, calibration: CalibrationData) => HTMLElement} */
function calibrationCard(evaluation, calibration) {
  const { score, target, size, conclusion, cost, notes, figures, confusion, ceiling } = calibration;
  const widest = rowLinks(evaluation, target, "Widest disagreements: ", calibration.disagreements);
  const disputed = rowLinks(evaluation, target, "People tie on rows such as: ", calibration.disputed);
  return h(
    "article.card.calibration",
    h("h3", `${score} of ${target}, compared with people's labels `, h("small", size)),
    h("p", phrase(conclusion)),
    h("p", phrase(cost)),
    notes.map(notice),
    ceiling && figures.length > 0 && h("h4", "Against the majority"),
    h("div.pair", judgeFigureTable(figures), h("div", confusion && confusionTable(confusion), widest, disputed)),
    ceiling && [
      h("h4", "People's agreement ", h("small", ceiling.title)),
      h("div.pair", judgeFigureTable(ceiling.figures), raterTable(calibration.raters)),
    ],
  );
}

/** @type {(raters: CalibrationData["raters"]) => HTMLElement} */
function raterTable(raters) {
  const rows = raters.map(([rater, labelled]) => [rater, grouped(labelled)]);
  return table(["Rater", "Labelled"], rows, 1);
}

/** @type {(figures: JudgeFigureData[]) => Child} */
function judgeFigureTable(figures) {
  const rows = figures.map(({ name, text, interval }) => [name, text, interval]);
  return rows.length > 0 && table(["Figure", "Value", "95% interval"], rows, 1);
}

/** @type {(evaluation: Evaluation, target: string, lead: string, keys: string[]) => Child} */
function rowLinks(evaluation, target, lead, keys) {
  const links = keys.map((key, place) => [place > 0 && ", ", exampleLink(evaluation, key, { target })]);
  return links.length > 0 && h("p.quiet", lead, links);
}

/** @type {(confusion: ConfusionData) => HTMLElement} */
function confusionTable({ labels, counts, ties }) {
  const headers = ["People ↓ Judge →", ...labels];
  const rows = counts.map((cells, place) => [labels[place], ...cells.map(grouped)]);
  if (ties.length > 0) {
    headers.push("(tie)");
    rows.forEach((row, place) => row.push(grouped(ties[place])));
  }
  return table(headers, rows, 1);
}
