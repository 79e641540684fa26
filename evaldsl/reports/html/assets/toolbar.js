// The controls above the rows. They only write to the address, and are then set from it.

import { choose, chosen } from "./address.js";
import { fill, grouped, h } from "./dom.js";
import { ORDERS, SHOWN, filtered, sliceNames } from "./filters.js";
import { markdownSwitch } from "./text.js";

const MOST_LISTED_SLICES = 1000;
const optionsOf = (pairs) => pairs.map(([value, title]) => h("option", { value }, title));
const narrow = (changes, replace) => choose({ ...changes, shown: null, at: null }, replace);

export function toolbar(evaluation) {
  const { scores, sides } = evaluation;
  const paired = sides.some((side) => side.reference !== null);
  const targets = sides.filter((side) => !side.earlier).map((side) => [side.target, side.target]);
  const slices = [...new Set(evaluation.rows.flatMap((row) => row.entries.flatMap(sliceNames)))];
  slices.sort(new Intl.Collator(undefined, { numeric: true }).compare);
  const orders = Object.entries(ORDERS).filter(([, order]) => paired || !order.paired);

  const selects = [];
  function select(name, label, pairs, follow = () => ({})) {
    const onchange = ({ target }) => narrow({ [name]: target.value, ...follow(target.value) });
    selects.push(h("select", { name, onchange, autocomplete: "off", "aria-label": label }, optionsOf(pairs)));
    return h("label", h("span", label), selects.at(-1));
  }
  function sliceOption(value) {
    const [, slicing, name] = value.match(/^(\d+):(.*)$/s);
    return [value, evaluation.slicings.length > 1 ? `${evaluation.slicings[slicing]}: ${name}` : name];
  }
  // Values on different scales cannot be ranked together, so sorting by value takes a score.
  const scoreToSortBy = (order) =>
    order && !ORDERS[order].paired && !selects[0].value ? { score: scores[0]?.name } : {};

  const search = h("input", {
    type: "search",
    placeholder: "Search inputs, outputs and reasoning",
    "aria-label": "Search",
    autocomplete: "off",
    oninput: () => narrow({ q: search.value }, true),
  });
  const everywhere = filtered(evaluation, {}).counts;
  const ofRuns = sides.some((side) => side.earlier);
  const offered = (name) =>
    everywhere[name] > 0 || (SHOWN[name]?.ofRuns ? ofRuns : paired ? name !== "split" : name === "unscored");
  const [markdown, updateMarkdown] = markdownSwitch();
  const buttons = [["", { title: "All" }], ...Object.entries(SHOWN)]
    .filter(([name]) => offered(name))
    .map(([name, { title }]) =>
      h("button", { value: name, onclick: () => narrow({ show: name }) }, title, " ", h("span")),
    );
  const element = h(
    "div.toolbar",
    h("div", search, markdown, h("div.segments", { role: "group", "aria-label": "Show" }, buttons)),
    h(
      "div",
      select("score", "Score", [["", "Any"], ...scores.map((it) => [it.name, it.name])], () => ({ value: "" })),
      select("value", "Value", []),
      targets.length > 1 && select("target", "Target", [["", "All"], ...targets]),
      slices.length > 0 &&
        select("slice", "Slice", [["", "All"], ...slices.slice(0, MOST_LISTED_SLICES).map(sliceOption)]),
      select("sort", "Sort", [["", "Dataset order"], ...orders.map(([name, it]) => [name, it.title])], scoreToSortBy),
    ),
  );

  function update(counts) {
    const choices = chosen();
    updateMarkdown();
    const bins = scores.find((it) => it.name === choices.score)?.bins ?? [];
    fill(selects[1], optionsOf([["", "Any"], ...bins.map((bin) => [bin, bin])])).disabled = !bins.length;
    for (const it of selects) it.value = choices[it.name] ?? "";
    if (search.value !== (choices.q ?? "")) search.value = choices.q ?? "";
    for (const button of buttons) {
      button.setAttribute("aria-pressed", button.value === (choices.show ?? ""));
      fill(button.lastChild, grouped(counts[button.value]));
    }
  }
  return { element, update };
}
