// What the first screen says of a comparison beside its figures: slices that got worse, rows, and edits to the spec.

import { diffLines } from "./diff.js";
import { counted, fold, h, phrase, sentence } from "./dom.js";
import { countLinks } from "./links.js";
import { arrowOf } from "./plots.js";

const MOST_NAMED_SLICES = 3;
const MOST_UNFOLDED = 16; // lines of all diffs

/** @type {(evals: EvalData[], clear: boolean) => (WorseSliceData & { evaluation: EvalData })[]} */
function slicesIn(evals, clear) {
  const slices = evals.flatMap((evaluation) => evaluation.worseSlices.map((slice) => ({ evaluation, ...slice })));
  return slices.filter((slice) => slice.clear === clear);
}

/** @type {(evals: EvalData[], named: boolean) => HTMLElement[]} */
export function sliceHeadlines(evals, named) {
  const clear = slicesIn(evals, true).slice(0, MOST_NAMED_SLICES);
  return clear.map(({ evaluation, metric, slice, target, change, pairs }) => {
    const slices = evaluation.metrics.find(({ name }) => name === metric)?.slices;
    const lines = slices?.find(({ name }) => name === slice)?.lines;
    const moves = lines?.find((line) => line.target === target)?.moves;
    const verb = change.direction === "lower" ? "fell" : "rose";
    return h(
      "li.slice",
      h("span", h("b", named && `${evaluation.name}: `, metric), ` of ${target} ${verb} in the slice `, h("b", slice)),
      h(`b.number.${change.tone}`, arrowOf(change.direction), change.text),
      h("small", moves && [countLinks(evaluation, moves), " of "], counted(pairs, "pair")),
      h("small.number", change.interval),
    );
  });
}

/**
 * Mention the slices that have no headline.
 * @type {(evals: EvalData[]) => string[]}
 */
export function sliceRemarks(evals) {
  const remarks = [];
  const unnamed = slicesIn(evals, true).length - MOST_NAMED_SLICES;
  if (unnamed > 0) remarks.push(`${counted(unnamed, "more slice")} clearly worsened.`);
  const doubtful = slicesIn(evals, false).map(({ slice, metric, target }) => `${slice} (${metric} of ${target})`);
  if (doubtful.length > 0) {
    let names = doubtful.slice(0, MOST_NAMED_SLICES).join(", ");
    if (doubtful.length > MOST_NAMED_SLICES) names += ` and ${doubtful.length - MOST_NAMED_SLICES} more`;
    remarks.push(`Also worse, but among this many slices that may be chance: ${names}.`);
  }
  return remarks;
}

/** @type {(evals: EvalData[], named: boolean) => HTMLElement[]} */
export const rowChangeLines = (evals, named) =>
  evals.flatMap((evaluation) =>
    evaluation.rowChanges.map(({ target, counts }) =>
      h("p.row-changes", `Rows of ${target}`, named && ` in ${evaluation.name}`, ": ", countLinks(evaluation, counts)),
    ),
  );

/** @type {(edits: SpecChangesData) => HTMLElement} */
export function specChangesCard({ changes, note }) {
  const open = changes.flatMap((change) => change.lines).length <= MOST_UNFOLDED;
  const items = changes.map(({ title, lines }) => {
    if (!lines.length) return h("p", sentence(title));
    return fold(phrase(title), () => h("pre.diff", diffLines(lines)), open);
  });
  return h("div.card.edits", h("h2", "What changed in the spec"), items, note && h("p.quiet", sentence(note)));
}
