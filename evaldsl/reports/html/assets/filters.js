// Which rows the reader's choices leave, and in what order.

import { setNamed } from "./dataset.js";

const FILTERS = ["set", "q", "show", "score", "value", "target", "slice", "sort"];
export const filtersIn = (choices) =>
  Object.fromEntries(Object.entries(choices).filter(([name]) => FILTERS.includes(name)));

const some = (test) => (scores) => scores.some(test);
export const SHOWN = {
  fell: { title: "Fell", test: some((score) => score.move < 0) },
  rose: { title: "Rose", test: some((score) => score.move > 0) },
  unscored: { title: "Unscored", test: some((score) => score.unscored) },
  lost: { title: "Became unscored", test: some((score) => score.change === "lost"), ofRuns: true },
  recovered: { title: "Recovered", test: some((score) => score.change === "recovered"), ofRuns: true },
  reworded: { title: "New text, same score", test: (_, entries) => entries.some((it) => it.reworded), ofRuns: true },
  split: { title: "Judge split", test: some((score) => score.split) },
};

const valuesOf = (scores) => scores.filter((it) => it.value !== null).map((it) => Number(it.value));
const movesOf = (scores) => scores.map((it) => it.move ?? 0);
const meanOf = (numbers) => (numbers.length ? numbers.reduce((sum, it) => sum + it) / numbers.length : NaN);

// Rows go from the least rank to the greatest, and those without one come last.
export const ORDERS = {
  lowest: { title: "Lowest score", rank: (scores) => meanOf(valuesOf(scores)) },
  highest: { title: "Highest score", rank: (scores) => -meanOf(valuesOf(scores)) },
  fall: { title: "Largest fall", rank: (scores) => Math.min(0, ...movesOf(scores)), paired: true },
  rise: { title: "Largest rise", rank: (scores) => -Math.max(0, ...movesOf(scores)), paired: true },
};

export const sliceNames = (entry) =>
  (entry.slices ?? []).flatMap((names, slicing) => names.map((name) => `${slicing}:${name}`));

/** The target that the reader chose, or else the one that the chosen count was of. */
export function targetOf(evaluation, { target, set }) {
  const { sides } = evaluation;
  const place = setNamed(evaluation, set)?.side;
  return target ?? (sides[place]?.earlier ? sides.find((side) => side.reference === place) : sides[place])?.target;
}

/** The rows that match, and how many each of SHOWN would leave under the other choices. A search needs `loadTexts`. */
export function filtered(evaluation, { set, q = "", show, score, value, target, slice, sort }) {
  const within = setNamed(evaluation, set);
  const place = evaluation.scores.findIndex((it) => it.name === score);
  const bins = evaluation.scores[place]?.bins;
  const meant = targetOf(evaluation, { target, set });
  const sides = evaluation.sides.map(
    (side, at) => (!side.earlier && (!meant || side.target === meant)) || (!target && at === within?.side),
  );
  const words = q.toLowerCase().split(/\s+/).filter(Boolean);
  const kinds = Object.entries(SHOWN);
  const counts = Object.fromEntries([["", 0], ...kinds.map(([name]) => [name, 0])]);
  const test = SHOWN[show]?.test;
  const rank = ORDERS[sort]?.rank;
  const found = [];
  for (const row of within?.rows ?? (set ? [] : evaluation.rows)) {
    if (!words.every((word) => row.text.includes(word))) continue;
    let entries = row.entries.filter((it) => sides[it.side] && (!slice || sliceNames(it).includes(slice)));
    if (bins && value) entries = entries.filter((it) => bins[it.scores[place]?.bin] === value);
    if (!entries.length) continue;
    const scores = [];
    for (const entry of entries) scores.push(...(bins ? [entry.scores[place]] : entry.scores).filter(Boolean));
    counts[""] += 1;
    for (const [name, kind] of kinds) counts[name] += kind.test(scores, entries);
    if (!test || test(scores, entries)) found.push({ row, rank: rank ? rank(scores) : 0 });
  }
  if (rank) found.sort((a, b) => Number.isNaN(a.rank) - Number.isNaN(b.rank) || a.rank - b.rank || 0);
  return { rows: found.map((it) => it.row), counts };
}
