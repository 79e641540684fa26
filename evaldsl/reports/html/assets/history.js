// The store's runs: a list to search and to pick two from, and each metric over time.

import { choose, chosen, followAddress } from "./address.js";
import { progressBar, statusWord } from "./answer.js";
import { drawBar, goTo } from "./bar.js";
import { counted, fill, h, icon, notice, phrase, section, sentence, table, when } from "./dom.js";
import { keepUpToDate } from "./live.js";
import { trendCards } from "./trends.js";

export const labelLink = (run) =>
  run.keepsLabels && h("a", { href: `/runs/${encodeURIComponent(run.id)}/label` }, "Label");

export function drawHistory(main, page) {
  let { data } = page;
  let listed = null; // what the list was last drawn from
  const [cut, list, charts] = [h("div"), h("div.card.runs"), h("div.cards")];
  const status = h("p.status", { role: "status" });
  const compare = h("button.primary", { onclick: comparePicked }, "Compare two runs");
  const search = h("input", {
    type: "search",
    placeholder: "Filter by name, tag, spec or commit",
    "aria-label": "Filter",
    autocomplete: "off",
    oninput: () => choose({ q: search.value }, true),
  });
  const lead =
    "Each mark is a run, with its 95% interval. A line breaks where the metric, its rubric or its judge changed.";
  const controls = h("div.toolbar", h("div", search, compare));
  const top = h("section", { id: "runs", tabindex: -1 }, h("h1", "Runs"), cut, controls, status, list);
  const trends = section("trends", "Over time", lead, charts);
  const empty = emptyPage("No runs yet", "run a spec with `evaldsl run`, and it will appear here");

  const picked = () => (chosen().pick?.split(",") ?? []).filter((id) => data.runs.some((run) => run.id === id));
  const pick = ({ target }) => {
    const others = picked().filter((id) => id !== target.value);
    choose({ pick: String([...others, ...(target.checked ? [target.value] : [])].slice(-2)) }, true);
  };
  const box = ({ id, hasFigures }) =>
    hasFigures &&
    h("input", { type: "checkbox", value: id, autocomplete: "off", "aria-label": `Pick run ${id}`, onchange: pick });
  const pickedRuns = () => data.runs.filter((run) => picked().includes(run.id)).reverse();

  function comparePicked() {
    const [before, after] = pickedRuns().map((run) => encodeURIComponent(run.id));
    location.href = `/compare/${before}/${after}`;
  }

  function drawRuns(q) {
    const words = q.toLowerCase().split(/\s+/);
    const textOf = (run) => [run.id, run.name, run.spec, run.commit, run.status, ...run.tags].join(" ").toLowerCase();
    const found = data.runs.filter((run) => words.every((word) => textOf(run).includes(word)));
    const headers = ["Pick", "Run", "Result", "Spec", "Tags", "Started", "Cost"];
    const rows = found.map((run) => [box(run), ...runCells(run)]);
    const scrolled = list.firstChild?.scrollTop ?? 0;
    fill(list, table(headers, rows, 6)).firstChild.scrollTop = scrolled;
    fill(charts, trendCards(found));
    fill(cut, data.more && notice(`these are the latest ${data.runs.length} runs; \`evaldsl runs\` lists the others`));
    [top.hidden, trends.hidden, empty.hidden] = [!data.runs.length, !charts.hasChildNodes(), data.runs.length > 0];
    const places = [
      ["Runs", top],
      ["Over time", trends],
    ];
    drawBar([], trends.hidden ? [] : places);
    listed = { data, q, count: found.length };
  }

  function draw(isNew) {
    const { q = "", at } = chosen();
    if (search.value !== q) search.value = q;
    if (listed?.data !== data || listed.q !== q) drawRuns(q);
    for (const it of list.querySelectorAll("input")) it.checked = picked().includes(it.value);
    const names = pickedRuns().map((run) => run.name ?? run.id);
    const narrowed = listed.count < data.runs.length && `${listed.count} of `;
    fill(status, narrowed, counted(data.runs.length, "run"), names.length > 0 && `; picked ${names.join(" and ")}`);
    compare.disabled = names.length !== 2;
    if (isNew) goTo(at);
  }

  fill(main, empty, top, trends);
  followAddress(draw);
  addEventListener("pageshow", () => draw(false)); // after Back, a browser may put old values into the fields
  keepUpToDate("/", page, (newer) => ((data = newer.data), draw(false)));
}

function runCells(run) {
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
    run.tags.map((tag) => h("span.tag", tag)),
    h("span.unbroken", when(run.started)),
    run.cost,
  ];
}

const emptyPage = (title, ...said) =>
  h(
    "section.empty",
    h("h1", title),
    said.filter(Boolean).map((it) => h("p.lead", sentence(it))),
  );

export function drawProblem(main, { data: { message = "there is no such page", hint } }) {
  drawBar([h("a", { href: "/" }, "All runs")]);
  fill(main, emptyPage("Nothing to show", message, hint));
}
