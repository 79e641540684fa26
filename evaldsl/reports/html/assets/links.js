// Links to rows.

import { choose, isPlainClick, linkTo } from "./address.js";
import { h } from "./dom.js";

/**
 * Draw a count, which leads to exactly the rows that were counted.
 * @type {(evaluation: EvalData, count: RowCount) => HTMLElement}
 */
export function countLink(evaluation, { text, set, warned }) {
  const classes = warned ? "unbroken.warned" : "unbroken";
  if (!set) return h(`span.${classes}`, text);
  return h(`a.count.${classes}`, { href: linkTo({ eval: evaluation.name, set }) }, text);
}

/** @type {(evaluation: EvalData, counts: RowCount[]) => Child} */
export const countLinks = (evaluation, counts) =>
  counts.map((count, place) => [place > 0 && ", ", countLink(evaluation, count)]);

/**
 * Draw a link that opens a row over the page as it is.
 * @type {(evaluation: EvalData, key: string, filters?: Choices) => HTMLElement}
 */
export function rowLink(evaluation, key, filters = {}) {
  /** @type {(event: MouseEvent) => void} */
  function onclick(event) {
    if (!isPlainClick(event)) return;
    event.preventDefault();
    choose({ row: key });
  }
  return h("a.key", { href: linkTo({ eval: evaluation.name, ...filters, row: key }), onclick }, `Row ${key}`);
}
