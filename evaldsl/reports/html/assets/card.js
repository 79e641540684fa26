// One row of the list, with the targets side by side.

import { clickedIn } from "./address.js";
import { openedEntries } from "./dataset.js";
import { h, phrase } from "./dom.js";
import { targetOf } from "./filters.js";
import { rowLink } from "./links.js";
import { inputsOf, outputOf, scoreChip, sidesGrid, sidesShown, unmoved } from "./outputs.js";
import { tickText } from "./plots.js";
import { sideName } from "./scores.js";
import { excerpt } from "./text.js";

const LISTED_INPUTS = 3;
const MOST_ABREAST = 4;
const LISTED_REASON = 300; // characters

/** @type {(evaluation: Evaluation, row: Row, filters: Choices) => Promise<HTMLElement>} */
export async function rowCard(evaluation, row, filters) {
  const opened = await openedEntries(row);
  const entries = opened.toSorted((a, b) => a.repeat - b.repeat);
  const slices = [...new Set(row.entries[0].slices?.flat())];
  const repeated = new Set(["", row.key, ...slices]); // what the header shows
  let shown = sidesShown(evaluation, targetOf(evaluation, filters));
  if (shown.length > MOST_ABREAST) shown = shown.filter((place) => !evaluation.sides[place].earlier);
  const visible = entries.filter((entry) => shown.includes(entry.side));

  /**
   * Targets that choose their rows by `where` may have different cells under one key.
   * @type {(input: ShownValue) => boolean}
   */
  function isShared({ name, text }) {
    return visible.every(
      ({ record }) => record.episode || record.inputs.every((input) => input.name !== name || input.text === text),
    );
  }

  /** @type {(record: RowDetails, shared: boolean) => HTMLElement} */
  function inputList(record, shared) {
    const informative = inputsOf(record, entries).filter(({ text }) => !repeated.has(text));
    const inputs = informative.filter((input) => isShared(input) === shared).slice(0, LISTED_INPUTS);
    const items = inputs.map((input) => [h("dt", input.name), h("dd", excerpt("div", input))]);
    return h("dl.inputs", items);
  }

  const link = rowLink(evaluation, row.key, filters);

  /** @type {(event: MouseEvent) => void} */
  function onclick(event) {
    if (clickedIn(event, "a") || String(getSelection())) return;
    link.focus();
    link.click();
  }

  const repeat = (firstDiffering(visible) ?? entries[0]).repeat;
  const cells = shown.map((place) =>
    sideCell(evaluation, entries, place, shown, repeat, (record) => inputList(record, false)),
  );
  const tags = slices.map((name) => h("span.tag", name));
  return h(
    "article.card.row",
    { onclick },
    h("header", link, tags),
    inputList(opened[0].record, true),
    sidesGrid(evaluation, shown, cells),
  );
}

/**
 * Find the first entry whose output differs from another side's in the same repeat.
 * @type {(entries: OpenedEntry[]) => OpenedEntry | undefined}
 */
function firstDiffering(entries) {
  return entries.find(({ repeat, record }) =>
    entries.some((other) => other.repeat === repeat && other.record.output?.text !== record.output?.text),
  );
}

/**
 * Draw one side: the output of one repeat, and the scores of each.
 * @param {Evaluation} evaluation
 * @param {OpenedEntry[]} all
 * @param {number} place
 * @param {number[]} shown
 * @param {number} repeat
 * @param {(record: RowDetails) => Child} ownInputs
 */
function sideCell({ sides, scores }, all, place, shown, repeat, ownInputs) {
  const entries = all.filter((entry) => entry.side === place);
  /** @type {(side: number) => RowDetails | undefined} */
  const recordAt = (side) => all.find((entry) => entry.side === side && entry.repeat === repeat)?.record;
  const record = recordAt(place) ?? entries.at(0)?.record;
  const names = [];
  if (sides.length > 1) names.push(sideName(sides[place]));
  if (entries.length > 1) names.push(`repeat ${repeat}`);
  return h(
    "div.side",
    names.length > 0 && h("h4", names.join(", ")),
    record && ownInputs(record),
    record ? outputOf(record, sides, place, shown, recordAt, true) : h("p.quiet", "It has no such row."),
    record?.episode && h("small.episode", record.episode.summary),
    record?.diff && h("small.episode", record.diff.summary),
    h("div.verdicts", chipLines(entries, scores), reasonsOf(entries, record)),
  );
}

/**
 * Draw a line of scores for each repeat. Where there are several, the row's moves get a line of their own.
 * @type {(entries: OpenedEntry[], scores: ScoreDistribution[]) => Child}
 */
function chipLines(entries, scores) {
  /** @type {(label: string | null, values: (ChipScore | null)[]) => HTMLElement} */
  function line(label, values) {
    const chips = scores.map((score, place) => scoreChip(values[place], score));
    return h("div.chips", label && h("small", label), chips);
  }
  if (entries.length <= 1) return entries.map((entry) => line(null, entry.scores));
  const moves = entries[0].scores.map((score) => {
    if (!score?.move) return null;
    return { text: `change ${tickText(Number(score.move.toPrecision(3)), true)}`, move: score.move };
  });
  const repeats = entries.map((entry) => line(`#${entry.repeat}`, entry.scores.map(unmoved)));
  return [repeats, moves.some(Boolean) && line(null, moves)];
}

/**
 * Say why a side is unscored, unless its missing output has said so.
 * @type {(entries: OpenedEntry[], record: RowDetails | undefined) => Child}
 */
function reasonsOf(entries, record) {
  const reasons = new Set(entries.flatMap((entry) => entry.record.unscored.map(([, reason]) => reason)));
  if (record?.failure) reasons.delete(record.failure.reason);
  return [...reasons].map((reason) => {
    const short = reason.length > LISTED_REASON ? `${reason.slice(0, LISTED_REASON)}…` : reason;
    return h("small.warned.reason", phrase(short));
  });
}
