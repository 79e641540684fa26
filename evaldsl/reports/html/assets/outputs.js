// One side's inputs, output and scores, as both the list and an opened row show them.

import { h, icon, phrase } from "./dom.js";
import { hasChosenValues } from "./filters.js";
import { excerpt, wholeText } from "./text.js";

/**
 * Choose the sides to set beside each other: all of them, or one target with the side that it is measured from.
 * @type {(evaluation: EvalData, target: string | undefined) => number[]}
 */
export function sidesShown({ sides }, target) {
  const places = [...sides.keys()];
  const own = sides.findIndex((side) => side.target === target && !side.earlier);
  if (own < 0) return places;
  return places.filter((place) => place === own || place === sides[own].reference);
}

/**
 * Each target stays beside its own earlier run.
 * @type {(evaluation: EvalData, shown: number[], cells: Child) => HTMLElement}
 */
export const sidesGrid = ({ sides }, shown, cells) =>
  h(shown.some((place) => sides[place].earlier) ? "div.sides.in-pairs" : "div.sides", cells);

/**
 * List a record's columns, without those that are shown as the output of one of its row's `entries`.
 * @type {(record: RowDetails, entries: OpenedEntry[]) => ShownValue[]}
 */
export const inputsOf = (record, entries) =>
  record.inputs.filter(({ name }) => !entries.some((entry) => entry.record.recorded.includes(name)));

/**
 * @param {RowDetails} record
 * @param {SideData[]} sides
 * @param {number} place
 * @param {number[]} shown
 * @param {(place: number) => RowDetails | undefined} recordAt gives another side's record of the same row and repeat
 */
export function outputOf({ output, failure }, sides, place, shown, recordAt, isCut = false) {
  if (failure) return h("p.failure", icon("incomplete"), h("span", phrase(failure.reason)));
  if (!output) return null;
  if (!output.text) return h("div.output", h("i.quiet", "empty"));

  /** @type {(side: number) => number[]} */
  const followersOf = (side) => shown.filter((other) => sides[other].reference === side);
  /** @type {(places: number[]) => string[]} */
  const textsAt = (places) => places.map((side) => recordAt(side)?.output?.text).filter((text) => text !== undefined);

  const { reference } = sides[place];
  const tag = reference === null ? "del" : "ins";
  const others = textsAt(reference === null ? followersOf(place) : [reference]);
  if (!isCut) return wholeText("div.output", output, others, tag);
  // A text that equals its reference's is cut where that one is, so that they look the same.
  const isSame = reference !== null && others[0] === output.text;
  return excerpt("div.output", output, others, tag, isSame ? textsAt(followersOf(reference)) : others);
}

/**
 * A move is of a whole row, so one of several repeats is shown without it.
 * @type {(score: EntryScore | null) => EntryScore | null}
 */
export const unmoved = (score) => score && { ...score, move: 0 };

/** @type {(score: ChipScore, better: string | null | undefined) => string} */
function chipTone({ unscored, move }, better) {
  if (unscored) return "warned";
  if (!move) return "";
  if (!better) return "moved";
  const direction = move > 0 ? "higher" : "lower";
  return better === direction ? "better" : "worse";
}

/** @type {(score: ChipScore | null, about: ScoreDistribution | (ScoreDetails & { better?: null })) => Child} */
export function scoreChip(score, { name, better }) {
  if (!score) return null;
  const parts = [h("span", `${name}:`), " ", h("b", score.text)];
  const tone = chipTone(score, better);
  if (score.move) {
    const meaning = better === "lower" && !score.unscored && ` (${tone})`;
    parts.push(" ", h("span.move", score.move > 0 ? "▲ rose" : "▼ fell", meaning));
  }
  return h(`span.chip.${tone}`, parts);
}

/** @type {(item: ItemData) => HTMLElement} */
export function itemChip({ points, outcome, tone }) {
  const color = { kept: "", lost: "worse", unknown: "warned" }[tone];
  return h(`span.chip.${color}`, h("b", points), " ", outcome);
}

/**
 * Sort entries so that the one to read comes first: one that the filters ask for, is unscored, or falls furthest short.
 * @type {(evaluation: EvalData, entries: OpenedEntry[], choices: Choices) => OpenedEntry[]}
 */
export function worstFirst(evaluation, entries, choices) {
  /** @type {(entry: OpenedEntry) => number} */
  const chosen = (entry) => Number(hasChosenValues(evaluation, entry, choices));
  /** @type {(entry: OpenedEntry) => number} */
  const unscored = (entry) => Number(entry.record.unscored.length > 0);
  return entries.toSorted(
    (a, b) => chosen(b) - chosen(a) || unscored(b) - unscored(a) || (b.shortfall ?? 0) - (a.shortfall ?? 0),
  );
}
