// Whether the scores can be trusted: unscored rows by reason, the judge's steadiness, and its agreement with people.

import { linkTo } from "./address.js";
import { grouped, h, icon, notice, phrase, section, table } from "./dom.js";
import { countLink, rowLink } from "./links.js";

export function healthSection(evaluation) {
  const { health } = evaluation;
  const cards = [
    unscoredCard(evaluation),
    notesCard(evaluation),
    health.calibrations.map((it) => calibrationCard(evaluation, it)),
  ];
  return section(
    "health",
    "Health",
    "A failure is never a score: it is counted here, and left out of the figures.",
    cards,
  );
}

function unscoredCard(evaluation) {
  const { unscored } = evaluation.health;
  if (!unscored.length) return h("p.card.fine", icon("passed"), "No row is unscored.");
  const rows = unscored.flatMap(({ target, total, causes }) => [
    [h("b", target), h("b", "all causes"), h("b", countLink(evaluation, total)), "", ""],
    ...causes.map(({ cause, count, scores, key, reasons }) => [
      "",
      cause,
      countLink(evaluation, count),
      scores.join(", "),
      h("div.example", rowLink(evaluation, key), ": ", phrase(reasons.join("; "))),
    ]),
  ]);
  return h(
    "article.card.unscored",
    h("h3", "Unscored rows ", h("small", "Each row is counted once, under all of its causes together.")),
    table(["Target", "Cause", "Count", "Scores", "First example"], rows),
  );
}

function notesCard(evaluation) {
  const { notes } = evaluation.health;
  const split = evaluation.rows.some((row) => row.entries.some((entry) => entry.scores.some((score) => score?.split)));
  const link =
    split &&
    h(
      "p",
      h("a", { href: linkTo({ eval: evaluation.name, show: "split" }) }, "Read the rows where the judge was split"),
    );
  return (
    notes.length > 0 &&
    h(
      "article.card",
      h("h3", "Notes"),
      h(
        "ul.notes",
        notes.map((it) => h("li", phrase(it))),
      ),
      link,
    )
  );
}

function calibrationCard(evaluation, { score, target, size, conclusion, notes, figures, confusion, disagreements }) {
  const titles = () => ["People ↓ Judge →", ...confusion.labels, ...(confusion.ties.length > 0 ? ["(tie)"] : [])];
  const counts = () =>
    confusion.counts.map((cells, place) => [
      confusion.labels[place],
      ...[...cells, ...confusion.ties.slice(place, place + 1)].map(grouped),
    ]);
  const links = disagreements.map((key, place) => [place > 0 && ", ", rowLink(evaluation, key)]);
  return h(
    "article.card.calibration",
    h("h3", `${score} of ${target}, compared with people's labels `, h("small", size)),
    h("p", phrase(conclusion)),
    notes.map(notice),
    h(
      "div.pair",
      figures.length > 0 &&
        table(
          ["Figure", "Value", "95% interval"],
          figures.map((it) => [it.name, it.text, it.interval]),
          1,
        ),
      h(
        "div",
        confusion && table(titles(), counts(), 1),
        links.length > 0 && h("p.quiet", "Widest disagreements: ", links),
      ),
    ),
  );
}
