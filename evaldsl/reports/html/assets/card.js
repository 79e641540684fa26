// One row of the list, with the targets side by side.

import { clickedIn } from "./address.js";
import { openedEntries } from "./dataset.js";
import { counted, h, phrase } from "./dom.js";
import { targetOf } from "./filters.js";
import { rowLink } from "./links.js";
import { inputsOf, itemChip, outputOf, scoreChip, sidesGrid, sidesShown, unmoved, worstFirst } from "./outputs.js";
import { tickText } from "./plots.js";
import { sideName } from "./scores.js";
import { excerpt } from "./text.js";

const LISTED_INPUTS = 3;
const LISTED_ITEMS = 3; // of a checklist
const MOST_ABREAST = 4;
const LISTED_REASON = 300; // characters

/** @type {(evaluation: Evaluation, row: Row, filters: Choices) => Promise<HTMLElement>} */
export async function rowCard(evaluation, row, filters) {
  const opened = await openedEntries(row);
  const entries = opened.toSorted((a, b) => a.repeat - b.repeat);
  let shown = sidesShown(evaluation, targetOf(evaluation, filters));
  if (shown.length > MOST_ABREAST) shown = shown.filter((place) => !evaluation.sides[place].earlier);
  const visible = entries.filter((entry) => shown.includes(entry.side));

  // Of repeats that are equally bad, the one in which the sides differ tells most.
  const telling = firstDiffering(visible)?.repeat;
  const candidates = visible.toSorted((a, b) => Number(b.repeat === telling) - Number(a.repeat === telling));
  const ranked = worstFirst(evaluation, candidates, filters);
  const leading = shown.flatMap((place) => ranked.find((entry) => entry.side === place) ?? []);
  // A slice by an output's field may differ between the sides, and is then named beside each.
  const slices = slicesOf(leading.at(0)).filter((name) => leading.every((entry) => slicesOf(entry).includes(name)));
  const repeated = new Set(["", row.key, ...slices]); // what the header shows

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

  const cells = shown.map((place) => {
    const lead = leading.find((entry) => entry.side === place);
    const own = lead && [
      sliceTags(slicesOf(lead).filter((name) => !slices.includes(name))),
      inputList(lead.record, false),
    ];
    return sideCell(evaluation, entries, place, shown, leading, own);
  });
  return h(
    "article.card.row",
    { onclick },
    h("header", link, sliceTags(slices)),
    inputList(opened[0].record, true),
    sidesGrid(evaluation, shown, cells),
  );
}

/** @type {(entry: RowEntry | undefined) => string[]} */
const slicesOf = (entry) => [...new Set(entry?.slices?.flat())];

/** @type {(names: string[]) => Child} */
function sliceTags(names) {
  const tags = names.map((name) => h("span.tag", name));
  return tags.length > 0 && h("div.chips", tags);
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
 * @param {OpenedEntry[]} leading for each side, the repeat whose output is shown
 * @param {Child} own the slices and inputs that the other sides do not share
 */
function sideCell({ sides, scores }, all, place, shown, leading, own) {
  const entries = all.filter((entry) => entry.side === place);
  /** @type {(side: number) => RowDetails | undefined} */
  const recordAt = (side) => leading.find((entry) => entry.side === side)?.record;
  const record = recordAt(place);
  const names = [];
  if (sides.length > 1) names.push(sideName(sides[place]));
  if (entries.length > 1) names.push(`repeat ${leading.find((entry) => entry.side === place)?.repeat}`);
  return h(
    "div.side",
    names.length > 0 && h("h4", names.join(", ")),
    own,
    record ? outputOf(record, sides, place, shown, recordAt, true) : h("p.quiet", "It has no such row."),
    record?.episode && h("small.episode", record.episode.summary),
    record?.diff && h("small.episode", record.diff.summary),
    h("div.verdicts", chipLines(entries, scores), record?.scores.map(costliestItems), reasonsOf(entries, record)),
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
 * Name the items of a checklist that lost the most points.
 * @type {(score: ScoreDetails) => Child}
 */
function costliestItems({ items = [] }) {
  const losing = items.filter((item) => item.tone === "lost").sort((a, b) => b.lost - a.lost);
  const lines = losing.slice(0, LISTED_ITEMS).map((item) => h("div.lost-item", itemChip(item), " ", item.criterion));
  const more = losing.length - LISTED_ITEMS;
  return [lines, more > 0 && h("small", `Points were lost on ${counted(more, "more item")}.`)];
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
