// An opened row: its whole inputs and outputs, every sample's reasoning, and each exchange with a model.

import { choose, chosen } from "./address.js";
import { attachmentFigure } from "./attachments.js";
import { agentSide, foldedIfLong } from "./conversation.js";
import { openedEntries } from "./dataset.js";
import { workspaceDiff } from "./diff.js";
import { fill, focusScrollsSideways, fold, grouped, h } from "./dom.js";
import { targetOf } from "./filters.js";
import { inputsOf, itemChip, outputOf, scoreChip, sidesGrid, sidesShown, unmoved, worstFirst } from "./outputs.js";
import { sideName } from "./scores.js";
import { markdownSwitch, wholeText } from "./text.js";

export function rowDialog() {
  const title = h("h2", { id: "row-title" });
  const position = h("span.quiet");
  const body = h("div.opened", { tabindex: -1 });
  /** @type {(Row | undefined)[]} */
  let neighbours = []; // the previous row and the next
  /** @type {{ row?: Row | undefined, target?: string | undefined }} */
  let drawn = {};

  /** @type {(way: number) => void} */
  function step(way) {
    const row = neighbours[way];
    if (row) choose({ row: row.key }, true);
  }

  const steps = ["← Previous", "Next →"].map((text, way) => h("button", { onclick: () => step(way) }, text));
  const close = () => choose({ row: null });
  const buttons = h("div.buttons", markdownSwitch(), steps, h("button", { onclick: close }, "Close"));
  const element = h("dialog", { "aria-labelledby": "row-title" }, h("header", title, position, buttons), body);
  element.addEventListener("cancel", close); // while the place in the row can still be noted
  element.addEventListener("close", () => {
    if (!element.open) close();
  });
  element.addEventListener("click", ({ target }) => {
    if (target === element) close();
  });
  element.addEventListener("keydown", ({ key, altKey, metaKey, shiftKey }) => {
    if (altKey || metaKey || shiftKey || focusScrollsSideways()) return;
    step(["ArrowLeft", "ArrowRight"].indexOf(key));
  });

  /**
   * Follow the address. `matching` are the rows to step through.
   * @type {(evaluation: Evaluation, matching: Row[]) => Promise<void>}
   */
  async function update(evaluation, matching) {
    const { row: key, ...choices } = chosen();
    if (key === undefined) return element.close();
    const row = evaluation.rows.find((candidate) => candidate.key === key);
    const place = row ? matching.indexOf(row) : -1;
    neighbours = place < 0 ? [] : [matching[place - 1], matching[place + 1]];
    const entries = row && (await openedEntries(row));
    if (chosen().row !== key) return;

    const isOnButton = steps.some((button) => button === document.activeElement);
    steps.forEach((button, way) => button.setAttribute("aria-disabled", String(!neighbours[way])));
    fill(title, `Row ${key}`);
    fill(position, place >= 0 && `${grouped(place + 1)} of ${grouped(matching.length)}`);
    const target = targetOf(evaluation, choices);
    if (element.open && row === drawn.row && target === drawn.target) return;
    drawn = { row, target };
    if (entries) fill(body, openedRow(evaluation, entries, choices));
    else fill(body, h("p", "This page does not contain that row."));
    if (!element.open) element.showModal();
    if (!isOnButton) body.focus(); // so that the keys scroll it
    body.scrollTop = 0;
  }
  return { element, update };
}

/** @type {(values: ShownValue[], record: RowDetails) => Child} */
function valueList(values, { episode }) {
  if (!values.length) return null;
  const items = values.map((value) => [
    h("dt", value.name),
    h("dd", episode ? foldedIfLong(value) : wholeText("div", value)),
  ]);
  return h("dl.inputs", items);
}

/** @type {(attachment: AttachmentData, entries: OpenedEntry[]) => boolean} */
function isInAll({ source, description }, entries) {
  return entries.every(({ record }) =>
    record.attachments.some((other) => other.source === source && other.description === description),
  );
}

/** @type {(evaluation: Evaluation, entries: OpenedEntry[], choices: Choices) => Child} */
function openedRow(evaluation, entries, choices) {
  const { sides } = evaluation;
  const target = targetOf(evaluation, choices);
  const shown = sidesShown(evaluation, target);
  const inOrder = entries.toSorted((a, b) => a.repeat - b.repeat);
  const ranked = worstFirst(evaluation, inOrder, choices).filter((entry) => shown.includes(entry.side));
  // The targets under test decide which repeat leads, and not what they are measured from.
  const tested = ranked.filter((entry) => !shown.some((place) => sides[place].reference === entry.side));
  const leads = (tested.at(0) ?? inOrder[0]).repeat;
  const repeats = [...new Set([leads, ...inOrder.map((entry) => entry.repeat)])];
  const first = (entries.find(({ record }) => record.episode) ?? entries[0]).record;
  const common = new Map(first.inputs.map(({ name, text }) => [name, text]));

  /** @type {(side: number, repeat: number) => OpenedEntry | undefined} */
  const entryAt = (side, repeat) => entries.find((entry) => entry.side === side && entry.repeat === repeat);

  /** @type {(entry: OpenedEntry | undefined) => HTMLElement | null} */
  function openedSide(entry) {
    if (!entry) return null;
    const { record, side, repeat } = entry;
    const listed = repeats.length > 1 ? entry.scores.map(unmoved) : entry.scores;
    // An agent's inputs lack its conversation, so they cannot be compared with those of another kind of target.
    const isComparable = Boolean(record.episode) === Boolean(first.episode);
    const differing = inputsOf(record, entries).filter(({ name, text }) => common.get(name) !== text);
    const unread = record.unscored.filter(([name]) => !record.scores.some((score) => score.name === name));
    const lets = [...record.lets, ...unread.map(([name, reason]) => ({ name, text: `unscored: ${reason}` }))];
    const head = [
      h("h3", sideName(sides[side]), " ", h("small", record.spent.join(" · "))),
      isComparable && valueList(differing, record),
      outputOf(record, sides, side, shown, (other) => entryAt(other, repeat)?.record),
      record.attachments.filter((attachment) => !isInAll(attachment, entries)).map(attachmentFigure),
      record.failure?.detail && h("pre", record.failure.detail),
      valueList(lets, record),
      record.scores.map((score) => scoreInFull(score, listed, evaluation.scores)),
      record.diff && workspaceDiff(record.diff),
    ];
    const requests = record.calls.length > 0 ? () => record.calls.map(exchange) : null;
    const isOpen = repeat === leads || entry === ranked.find((other) => other.side === side);
    if (record.episode) return agentSide(head, record.episode, requests, isOpen);
    return h("div.side", head, requests && [h("h4", "Prompts and replies"), requests()]);
  }

  const blocks = repeats.map((repeat) => {
    const cells = shown.map((side) => {
      const cell = openedSide(entryAt(side, repeat));
      if (sides[side].target === target && !sides[side].earlier) cell?.classList.add("chosen");
      return cell;
    });
    return [repeats.length > 1 && h("h3.repeat", `Repeat ${repeat}`), sidesGrid(evaluation, shown, cells)];
  });
  const attachments = first.attachments.filter((attachment) => isInAll(attachment, entries));
  return [valueList(inputsOf(first, entries), first), attachments.map(attachmentFigure), blocks];
}

/** @type {(score: ScoreDetails, listed: (ChipScore | null)[], scores: ScoreDistribution[]) => HTMLElement} */
function scoreInFull(score, listed, scores) {
  const place = scores.findIndex(({ name }) => name === score.name);
  const samples = score.samples.map(({ text, judge, why }) =>
    h("li", h("b", text), " ", h("small", judge), wholeText("div.why", { text: why ?? "" })),
  );
  const hasOwnReason = !samples.length || score.text.startsWith("unscored");
  return h(
    "div.score",
    scoreChip(listed[place] ?? score, scores[place] ?? score),
    score.flipped && h("span.chip.warned", "the order flipped it"),
    peopleLabel(score.people),
    hasOwnReason && score.why && wholeText("div.why", { text: score.why }),
    score.detail && h("pre", score.detail),
    samples.length > 0 && h("ol.samples", samples),
    score.items && h("ol.items", score.items.map(checklistItem)),
  );
}

/** @type {(people: PeopleLabelData | undefined) => Child} */
function peopleLabel(people) {
  if (!people) return null;
  const chip = h(people.isDisputed ? "span.chip.warned" : "span.chip", h("span", "people:"), " ", h("b", people.label));
  return h("div.people", chip, " ", h("small", people.raters.join(" · ")));
}

/** @type {(item: ItemData) => HTMLElement} */
function checklistItem(item) {
  return h(
    "li",
    itemChip(item),
    " ",
    h("span.criterion", item.criterion),
    item.tags.map((tag) => [" ", h("span.tag", tag)]),
    peopleLabel(item.people),
    item.why && wholeText("div.why", { text: item.why }),
  );
}

/** @type {(call: CallData) => HTMLElement} */
function exchange({ step, items, role, model, verdict, turns }) {
  const about = items && `, ${items.length > 1 ? "items" : "item"} ${items.join(", ")}`;
  const title = [h("b", step, about), " ", h("small", `${role}, ${model}`, verdict && `: ${verdict}`)];
  return fold(title, () => turns.map(([speaker, text]) => h("div.turn", h("small", speaker), h("pre", text))));
}
