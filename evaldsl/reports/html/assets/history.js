// The store's runs: a list to search and to pick two from, and each metric over time.

import { choose, chosen, followAddress } from "./address.js";
import { progressBar, statusWord } from "./answer.js";
import { drawBar } from "./bar.js";
import { counted, fill, h, icon, notice, phrase, section, sentence, table, when } from "./dom.js";
import { keepUpToDate } from "./live.js";
import { trendCards } from "./trends.js";

/** @type {(run: RunData) => Child} */
export const labelLink = (run) =>
  run.keepsLabels && h("a", { href: `/runs/${encodeURIComponent(run.id)}/label` }, "Label");

/** @type {(main: HTMLElement, data: HistoryData) => void} */
export function drawHistory(main, data) {
  /** @type {{ data?: HistoryData, q?: string, count: number }} */
  let listed = { count: 0 }; // what the list was last drawn from
  const cut = h("div");
  const list = h("div.card.runs");
  const charts = h("div.cards");
  const status = h("p.status", { role: "status" });
  const compare = h("button.primary", { onclick: comparePicked }, "Compare two runs");
  const search = h("input", {
    type: "search",
    placeholder: "Filter by name, tag, spec or commit",
    "aria-label": "Filter",
    autocomplete: "off",
  });
  search.addEventListener("input", () => choose({ q: search.value }, true));
  const lead =
    "Each mark is a run, with its 95% interval. A line breaks where the metric, its rubric or its judge changed.";
  const controls = h("div.toolbar", h("div", search, compare));
  const top = h("section", { id: "runs", tabindex: -1 }, h("h1", "Runs"), cut, controls, status, list);
  const trends = section("trends", "Over time", lead, charts);
  const problems = h("div");
  const advice = data.files
    ? "put a file that `evaldsl run --out rows.jsonl` wrote in the folder, and it will appear here"
    : "run a spec with `evaldsl run`, and it will appear here";
  const empty = emptyPage("No runs yet", advice);

  const picked = () => (chosen().pick?.split(",") ?? []).filter((id) => data.runs.some((run) => run.id === id));
  const pickedRuns = () => data.runs.filter((run) => picked().includes(run.id)).reverse();

  /** @type {(run: StoredRunData) => Child} */
  function pickBox({ id, hasFigures }) {
    if (!hasFigures) return null;
    const box = h("input", { type: "checkbox", value: id, autocomplete: "off", "aria-label": `Pick run ${id}` });
    box.addEventListener("change", () => {
      const ids = picked().filter((other) => other !== id);
      if (box.checked) ids.push(id);
      choose({ pick: ids.slice(-2).join(",") }, true);
    });
    return box;
  }

  function comparePicked() {
    const [before, after] = pickedRuns().map((run) => encodeURIComponent(run.id));
    location.href = `/compare/${before}/${after}`;
  }

  /** @type {(q: string) => void} */
  function drawRuns(q) {
    const found = data.runs.filter((run) => matchesFilter(run, q));
    const headers = ["Pick", "Run", "Result", "Spec", "Tags", "Started", "Cost"];
    const rows = found.map((run) => [pickBox(run), ...runCells(run, !data.files)]);
    const scrolled = list.firstElementChild?.scrollTop ?? 0;
    const runTable = table(headers, rows, 6);
    fill(list, runTable);
    runTable.scrollTop = scrolled;
    fill(charts, trendCards(found));
    const others = data.files ? "name fewer files to see the others" : "`evaldsl runs` lists the others";
    fill(cut, data.more && notice(`these are the latest ${data.runs.length} runs; ${others}`));
    fill(problems, data.files?.problems.map((problem) => notice(`a file is not shown: ${problem}`)));
    (data.runs.length > 0 ? cut : empty).append(problems);
    empty.hidden = data.runs.length > 0;
    top.hidden = !empty.hidden;
    trends.hidden = !charts.hasChildNodes();
    /** @type {[string, HTMLElement][]} */
    const places = [
      ["Runs", top],
      ["Over time", trends],
    ];
    drawBar([], trends.hidden ? [] : places);
    listed = { data, q, count: found.length };
  }

  function draw() {
    const { q = "" } = chosen();
    if (search.value !== q) search.value = q;
    if (listed.data !== data || listed.q !== q) drawRuns(q);
    for (const box of list.querySelectorAll("input")) box.checked = picked().includes(box.value);
    const names = pickedRuns().map((run) => run.name ?? run.id);
    const narrowed = listed.count < data.runs.length && `${listed.count} of `;
    fill(status, narrowed, counted(data.runs.length, "run"), names.length > 0 && `; picked ${names.join(" and ")}`);
    if (!listed.count && q.includes("=")) status.append(". A tag matches only with its whole value.");
    compare.disabled = names.length !== 2;
  }

  fill(main, empty, top, trends);
  followAddress(draw);
  addEventListener("pageshow", draw); // after Back, a browser may put old values into the fields
  keepUpToDate("/", data, (newer) => {
    data = newer;
    draw();
  });
}

/** @type {(text: string) => string[]} */
const filterWords = (text) => text.toLowerCase().split(/\s+/).filter(Boolean);

/**
 * A word may be any part of a run's texts. But `key=value` must be a whole tag or name, and `key=` must begin one.
 * @type {(run: StoredRunData, filter: string) => boolean}
 */
function matchesFilter(run, filter) {
  const origin = run.isImported ? "imported" : "";
  const texts = [run.id, run.name, run.spec, run.commit, run.status, origin, ...run.tags];
  const fields = texts.map((text) => filterWords(text ?? ""));
  const words = filterWords(filter);
  return words.every((word, place) => {
    if (word.endsWith("=") && fields.some((field) => field[0]?.startsWith(word))) return true;
    if (!word.includes("=")) return fields.some((field) => field.join(" ").includes(word));
    // A tag's value may have several words.
    return fields.some((field) => field.length > 0 && field.every((part, at) => part === words[place + at]));
  });
}

/** @type {(run: StoredRunData, marksImported: boolean) => Child[]} */
function runCells(run, marksImported) {
  return [
    [
      h("a", { href: `/runs/${encodeURIComponent(run.id)}` }, h("b", run.name ?? run.id)),
      (run.name || run.keepsLabels) && h("small.unbroken", run.name && `${run.id} `, labelLink(run)),
    ],
    [
      h(`span.outcome.${run.status}`, icon(run.status), statusWord(run)),
      h("small", phrase(run.reason)),
      run.progress && progressBar(run.progress),
    ],
    [run.spec, run.commit && h("small", `commit ${run.commit}`)],
    run.tags.map((tag) => h("span.tag", { title: tag }, tag)),
    [h("span.unbroken", when(run.started)), marksImported && run.isImported && h("small", "imported")],
    run.cost,
  ];
}

/** @type {(title: string, ...texts: (string | null)[]) => HTMLElement} */
function emptyPage(title, ...texts) {
  const paragraphs = texts.map((text) => text && h("p.lead", sentence(text)));
  return h("section.empty", h("h1", title), paragraphs);
}

/** @type {(main: HTMLElement, message: string, hint: string | null) => void} */
export function drawProblem(main, message, hint) {
  drawBar([h("a", { href: "/" }, "All runs")]);
  fill(main, emptyPage("Nothing to show", message, hint));
}
