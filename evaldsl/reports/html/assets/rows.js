// The list of rows. Only a screenful is drawn, however many match.

import { choose, chosen, linkTo } from "./address.js";
import { rowCard } from "./card.js";
import { loadTexts, setNamed } from "./dataset.js";
import { counted, fill, grouped, h, notice, section } from "./dom.js";
import { filtered, filtersIn } from "./filters.js";
import { sideName } from "./scores.js";
import { isPaired, toolbar } from "./toolbar.js";

const PAGE = 20;

/** @param {Evaluation} evaluation */
export function rowsSection(evaluation) {
  const controls = toolbar(evaluation);
  const status = h("p.status", { role: "status" });
  const list = h("div.rows");
  const more = h("button.more", { onclick: () => choose({ shown: list.childElementCount + PAGE }, true) });
  const lead = [
    isPaired(evaluation) && ["Words that differ from ", evaluation.source, " are ", h("ins", "marked"), ". "],
    "Open a row for its prompts, replies and reasoning.",
  ];
  const parts = [evaluation.rowNotes.map(notice), controls.element, status, list, more];
  const element = section("rows", "Rows", lead, parts);
  /** @type {{ link: string | null, rows: Row[], counts: Record<string, number> }} */
  let drawn = { link: null, rows: [], counts: {} };
  /** @type {Promise<Row[]>} */
  let queue = Promise.resolve([]);

  async function draw() {
    const { shown, ...choices } = chosen();
    const filters = filtersIn(choices);
    const link = linkTo(filters);
    const isOther = link !== drawn.link;
    if (isOther && filters.q) {
      if (!evaluation.textsLoaded) fill(status, "Searching…");
      await loadTexts(evaluation);
    }
    const { rows, counts } = isOther ? filtered(evaluation, filters) : drawn;
    const page = rows.slice(isOther ? 0 : list.childElementCount, Math.max(PAGE, Number(shown) || 0));
    const cards = await Promise.all(page.map((row) => rowCard(evaluation, row, filters)));
    if (isOther) {
      controls.update(counts);
      fill(status, statusOf(evaluation, filters, rows.length));
      fill(list);
    }
    list.append(...cards);
    if (document.activeElement === more) cards[0]?.querySelector("a")?.focus({ preventScroll: true });
    const left = rows.length - list.childElementCount;
    fill(more, `Show ${Math.min(PAGE, left)} more`);
    more.hidden = !left;
    drawn = { link, rows, counts };
    return rows;
  }

  /** Follow the address, and give the rows that match. */
  function update() {
    list.setAttribute("aria-busy", "true");
    const own = queue.then(draw, draw).finally(() => {
      if (own === queue) list.setAttribute("aria-busy", "false");
    });
    queue = own;
    return own;
  }
  return { element, update };
}

/** @type {(evaluation: Evaluation, filters: Choices, matching: number) => Child} */
function statusOf(evaluation, filters, matching) {
  const all = counted(evaluation.rows.length, "row");
  if (!Object.keys(filters).length) return all;
  /** @type {Child[]} */
  const parts = [`${grouped(matching)} of ${all}`];
  const set = setNamed(evaluation, filters.set);
  if (set) {
    parts.push(" ", h("span.chip.moved", `${sideName(evaluation.sides[set.side])}: ${set.title}`));
    const absent = set.size - set.rows.length;
    if (absent > 0) parts.push(` and ${grouped(absent)} more that this page does not contain`);
  } else if (filters.set) {
    parts.push(": this run has no such list");
  }
  if (filters.q) {
    parts.push(". Search covers whole inputs, outputs, conversations and reasons, but not the exact prompts.");
  }
  return [parts, " ", h("a", { href: linkTo({ eval: evaluation.name, at: "rows" }) }, "Reset")];
}
