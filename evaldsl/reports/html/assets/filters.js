// Which rows the reader's choices leave, and in what order.

import { setNamed } from "./dataset.js";

const FILTERS = ["set", "q", "show", "score", "value", "target", "slice", "sort"];

/** @type {(choices: Choices) => Choices} */
export const filtersIn = (choices) =>
  Object.fromEntries(Object.entries(choices).filter(([name]) => FILTERS.includes(name)));

/** @typedef {(scores: EntryScore[], entries: RowEntry[]) => boolean} RowTest */

/** @type {(test: (score: EntryScore) => unknown) => RowTest} */
const anyScore = (test) => (scores) => scores.some(test);

/**
 * Whether rows are compared on a score that has a better direction or, if `isDirected` is false, on one that has none.
 * @type {(isDirected: boolean) => (evaluation: EvalData) => boolean}
 */
const comparesScores = (isDirected) => (evaluation) =>
  evaluation.sides.some((side) => side.reference !== null) &&
  evaluation.scores.some((score) => Boolean(score.better) === isDirected);

const hasDirected = comparesScores(true);
const hasUndirected = comparesScores(false);

/**
 * A score with a direction gets worse or better. Only one without is said to fall or rise.
 * @type {(score: EntryScore) => number}
 */
const undirectedMove = ({ move = 0, gain }) => (gain === undefined ? move : 0);

/** @typedef {(evaluation: EvalData) => boolean} EvalTest */

/** @type {Record<string, { title: string, test: RowTest, ofRuns?: boolean, appliesTo?: EvalTest }>} */
export const SHOWN = {
  worse: { title: "Worse", test: anyScore(({ gain = 0 }) => gain < 0), appliesTo: hasDirected },
  better: { title: "Better", test: anyScore(({ gain = 0 }) => gain > 0), appliesTo: hasDirected },
  fell: { title: "Fell", test: anyScore((score) => undirectedMove(score) < 0), appliesTo: hasUndirected },
  rose: { title: "Rose", test: anyScore((score) => undirectedMove(score) > 0), appliesTo: hasUndirected },
  unscored: { title: "Unscored", test: anyScore((score) => score.unscored) },
  lost: { title: "Became unscored", test: anyScore((score) => score.change === "lost"), ofRuns: true },
  recovered: { title: "Recovered", test: anyScore((score) => score.change === "recovered"), ofRuns: true },
  reworded: {
    title: "New text, same score",
    test: (_, entries) => entries.some((entry) => entry.reworded),
    ofRuns: true,
  },
  split: { title: "Judge split", test: anyScore((score) => score.split) },
};

/** @type {(scores: EntryScore[]) => number[]} */
const movesOf = (scores) => scores.map(undirectedMove);

/** @type {(scores: EntryScore[]) => number[]} */
const gainsOf = (scores) => scores.map((score) => score.gain ?? 0);

/**
 * NaN if no score has a value.
 * @type {(scores: EntryScore[]) => number}
 */
function meanOf(scores) {
  const values = scores.filter((score) => score.value !== null).map((score) => Number(score.value));
  return values.reduce((sum, value) => sum + value, 0) / values.length;
}

/**
 * Rows go from the least rank to the greatest, and those without one come last.
 * @type {Record<string, { title: string, rank: (scores: EntryScore[]) => number, appliesTo?: EvalTest }>}
 */
export const ORDERS = {
  lowest: { title: "Lowest score", rank: meanOf },
  highest: { title: "Highest score", rank: (scores) => -meanOf(scores) },
  worse: { title: "Most worsened", rank: (scores) => Math.min(0, ...gainsOf(scores)), appliesTo: hasDirected },
  better: { title: "Most improved", rank: (scores) => -Math.max(0, ...gainsOf(scores)), appliesTo: hasDirected },
  fall: { title: "Largest fall", rank: (scores) => Math.min(0, ...movesOf(scores)), appliesTo: hasUndirected },
  rise: { title: "Largest rise", rank: (scores) => -Math.max(0, ...movesOf(scores)), appliesTo: hasUndirected },
};

/** @type {(a: number, b: number) => number} */
function compareRanks(a, b) {
  if (Number.isNaN(a) || Number.isNaN(b)) return Number(Number.isNaN(a)) - Number(Number.isNaN(b));
  return a - b;
}

/** @type {(entry: RowEntry) => string[]} */
export const sliceNames = (entry) =>
  (entry.slices ?? []).flatMap((names, slicing) => names.map((name) => `${slicing}:${name}`));

/**
 * A finished run words a value with its label, as in "yes (1)", where a run in progress has only "1".
 * @type {(text: string, name: string) => boolean}
 */
export const isValueNamed = (text, name) => text === name || text.endsWith(` (${name})`);

/**
 * A score's bins change as a run goes on, so a `value` that names none is read as a number or a range.
 * @type {(score: EntryScore | null, bins: string[], value: string) => boolean}
 */
function hasValue(score, bins, value) {
  if (score?.bin === undefined) return false;
  if (bins.includes(value)) return bins[score.bin] === value;
  if (score.value === null) return false;
  const range = value.replaceAll(",", "").match(/^(\S+) to (\S+)$/);
  if (range) return Number(range[1]) <= Number(score.value) && Number(score.value) <= Number(range[2]);
  return isValueNamed(score.text ?? "", value);
}

/**
 * Whether an entry is in the chosen slice, and has the chosen value of the chosen score.
 * @type {(evaluation: EvalData, entry: RowEntry, choices: Choices) => boolean}
 */
export function hasChosenValues({ scores }, entry, { slice, score, value }) {
  if (slice && !sliceNames(entry).includes(slice)) return false;
  if (!value) return true;
  const place = scores.findIndex(({ name }) => name === score);
  return place < 0 || hasValue(entry.scores[place], scores[place].bins, value);
}

/**
 * Name the target that the reader chose, or else the one that the chosen count was of.
 * @type {(evaluation: Evaluation, choices: Choices) => string | undefined}
 */
export function targetOf(evaluation, { target, set }) {
  if (target !== undefined) return target;
  const { sides } = evaluation;
  const place = setNamed(evaluation, set)?.side;
  if (place === undefined) return undefined;
  if (sides[place].earlier) return sides.find((side) => side.reference === place)?.target;
  return sides[place].target;
}

/**
 * Find the rows that match, and how many each of SHOWN would leave under the other choices.
 * A search needs `loadTexts`.
 * @type {(evaluation: Evaluation, choices: Choices) => { rows: Row[], counts: Record<string, number> }}
 */
export function filtered(evaluation, choices) {
  const { set, q = "", show = "", score, target, sort = "" } = choices;
  const within = setNamed(evaluation, set);
  const candidates = set ? (within?.rows ?? []) : evaluation.rows;
  const place = evaluation.scores.findIndex(({ name }) => name === score);
  const meant = targetOf(evaluation, choices);
  const isSideWanted = evaluation.sides.map((side, at) => {
    if (!target && at === within?.side) return true;
    return !side.earlier && (!meant || side.target === meant);
  });

  /** @type {(entry: RowEntry) => boolean} */
  function isWanted(entry) {
    return isSideWanted[entry.side] && hasChosenValues(evaluation, entry, choices);
  }

  const words = q.toLowerCase().split(/\s+/).filter(Boolean);
  const kinds = Object.entries(SHOWN);
  const counts = Object.fromEntries(["", ...Object.keys(SHOWN)].map((name) => [name, 0]));
  const test = SHOWN[show]?.test;
  const rank = ORDERS[sort]?.rank;
  const found = [];
  for (const row of candidates) {
    if (!words.every((word) => row.text.includes(word))) continue;
    const entries = row.entries.filter(isWanted);
    if (!entries.length) continue;
    const scores = [];
    for (const entry of entries) {
      const own = place < 0 ? entry.scores : [entry.scores[place]];
      scores.push(...own.filter((listed) => listed !== null));
    }
    counts[""] += 1;
    for (const [name, kind] of kinds) {
      if (kind.test(scores, entries)) counts[name] += 1;
    }
    if (!test || test(scores, entries)) found.push({ row, rank: rank ? rank(scores) : 0 });
  }
  if (sort) found.sort((a, b) => compareRanks(a.rank, b.rank));
  return { rows: found.map(({ row }) => row), counts };
}
