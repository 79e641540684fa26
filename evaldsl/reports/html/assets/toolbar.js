// The controls above the rows. They only write to the address, and are then set from it.

import { choose, chosen } from "./address.js";
import { fill, grouped, h } from "./dom.js";
import { ORDERS, SHOWN, filtered, isValueNamed, sliceNames } from "./filters.js";
import { markdownSwitch } from "./text.js";

const MOST_LISTED_SLICES = 1000;

/** @type {(value: string, title?: string) => HTMLElement} */
const option = (value, title = value) => h("option", { value }, title);

/** @type {(changes: ChoiceChanges, replace?: boolean) => void} */
const narrow = (changes, replace) => choose({ ...changes, shown: null, at: null }, replace);

/**
 * `also` gives the other choices that change with this one.
 * @type {(name: keyof Choices, label: string, options: Child, also?: (value: string) => ChoiceChanges) => Menu}
 */
function menu(name, label, options, also = () => ({})) {
  const select = h("select", { name, autocomplete: "off", "aria-label": label }, options);
  select.addEventListener("change", () => narrow({ [name]: select.value, ...also(select.value) }));
  return { name, select, element: h("label", h("span", label), select) };
}

/** @typedef {{ name: keyof Choices, select: HTMLSelectElement, element: HTMLElement }} Menu */

/** @type {(evaluation: EvalData) => boolean} */
export const isPaired = ({ sides }) => sides.some((side) => side.reference !== null);

/** @type {(evaluation: Evaluation) => HTMLElement[]} */
function sliceOptions({ rows, slicings }) {
  const values = [...new Set(rows.flatMap((row) => row.entries.flatMap(sliceNames)))];
  values.sort(new Intl.Collator(undefined, { numeric: true }).compare);
  return values.slice(0, MOST_LISTED_SLICES).map((value) => {
    const colon = value.indexOf(":");
    const slicing = slicings[Number(value.slice(0, colon))];
    const name = value.slice(colon + 1);
    return option(value, slicings.length > 1 ? `${slicing}: ${name}` : name);
  });
}

/**
 * The first two choose a score and its value.
 * @type {(evaluation: Evaluation) => Menu[]}
 */
function menusOf(evaluation) {
  const { scores, sides } = evaluation;
  const scoreOptions = scores.map(({ name }) => option(name));
  const scoreMenu = menu("score", "Score", [option("", "Any"), scoreOptions], () => ({ value: "" }));
  const menus = [scoreMenu, menu("value", "Value", [])];
  const targets = sides.filter((side) => !side.earlier).map((side) => option(side.target));
  if (targets.length > 1) menus.push(menu("target", "Target", [option("", "All"), targets]));
  const slices = sliceOptions(evaluation);
  if (slices.length > 0) menus.push(menu("slice", "Slice", [option("", "All"), slices]));

  /**
   * Values on different scales cannot be ranked together, so sorting by value takes a score.
   * @type {(order: string) => ChoiceChanges}
   */
  function scoreToSortBy(order) {
    if (!order || ORDERS[order].appliesTo || scoreMenu.select.value) return {};
    return { score: scores[0]?.name };
  }
  const orders = Object.entries(ORDERS).filter(([, order]) => order.appliesTo?.(evaluation) ?? true);
  const orderOptions = orders.map(([name, order]) => option(name, order.title));
  menus.push(menu("sort", "Sort", [option("", "Dataset order"), orderOptions], scoreToSortBy));
  return menus;
}

/**
 * Make a button for all rows, and one for each kind of row that this eval has or could be expected to have.
 * @type {(evaluation: Evaluation) => { button: HTMLButtonElement, count: HTMLElement }[]}
 */
function segmentsOf(evaluation) {
  const { counts } = filtered(evaluation, {});

  /** @type {(name: string) => boolean} */
  function isOffered(name) {
    if (counts[name] > 0) return true;
    if (SHOWN[name]?.appliesTo) return SHOWN[name].appliesTo(evaluation);
    if (SHOWN[name]?.ofRuns) return evaluation.sides.some((side) => side.earlier);
    if (isPaired(evaluation)) return name !== "split";
    return name === "unscored";
  }

  return ["", ...Object.keys(SHOWN)].filter(isOffered).map((name) => {
    const count = h("span");
    const title = name ? SHOWN[name].title : "All";
    return { button: h("button", { value: name, onclick: () => narrow({ show: name }) }, title, " ", count), count };
  });
}

/** @param {Evaluation} evaluation */
export function toolbar(evaluation) {
  const search = h("input", {
    type: "search",
    placeholder: "Search inputs, outputs and reasoning",
    "aria-label": "Search",
    autocomplete: "off",
  });
  search.addEventListener("input", () => narrow({ q: search.value }, true));
  const segments = segmentsOf(evaluation);
  const buttons = segments.map((segment) => segment.button);
  const menus = menusOf(evaluation);
  const labels = menus.map(({ element }) => element);
  const valueSelect = menus[1].select;
  const element = h(
    "div.toolbar",
    h("div", search, markdownSwitch(), h("div.segments", { role: "group", "aria-label": "Show" }, buttons)),
    h("div", labels),
  );

  /** @type {(counts: Record<string, number>) => void} */
  function update(counts) {
    const choices = chosen();
    const { q = "", show = "" } = choices;
    const bins = evaluation.scores.find(({ name }) => name === choices.score)?.bins ?? [];
    // The value may have been chosen while the run had other bins.
    const value = bins.find((bin) => isValueNamed(bin, choices.value ?? "")) ?? choices.value ?? "";
    const values = bins.map((bin) => option(bin));
    if (value && bins.length > 0 && !bins.includes(value)) values.push(option(value));
    fill(valueSelect, option("", "Any"), values);
    valueSelect.disabled = !bins.length;
    for (const { name, select } of menus) select.value = choices[name] ?? "";
    valueSelect.value = value;
    if (search.value !== q) search.value = q;
    for (const { button, count } of segments) {
      button.setAttribute("aria-pressed", String(button.value === show));
      fill(count, grouped(counts[button.value]));
    }
  }
  return { element, update };
}
