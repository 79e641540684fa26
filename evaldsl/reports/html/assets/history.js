// The store's runs: a list to search and to pick two from, and each metric over time.

import { statusWord } from "./answer.js";
import { drawBar } from "./bar.js";
import { counted, fill, h, icon, notice, phrase, section, sentence, table, when } from "./dom.js";
import { trendCards } from "./trends.js";

export function drawHistory(main, { runs, more }) {
  if (!runs.length) {
    drawBar(false);
    return fill(main, emptyPage("No runs yet", "run a spec with `evaldsl run`, then reload this page"));
  }
  const picked = [];
  const [list, charts, status] = [h("div.card.runs"), h("div.cards"), h("p.status", { role: "status" })];
  const compare = h("button.primary", { disabled: true, onclick: comparePicked }, "Compare two runs");
  const search = h("input", {
    type: "search",
    placeholder: "Filter by name, tag, spec or commit",
    "aria-label": "Filter",
    oninput: update,
  });
  const boxes = new Map(
    runs.map((run) => [
      run,
      h("input", { type: "checkbox", "aria-label": `Pick run ${run.id}`, onchange: () => pick(run) }),
    ]),
  );

  function pick(run) {
    if (picked.includes(run)) picked.splice(picked.indexOf(run), 1);
    else if (picked.push(run) > 2) boxes.get(picked.shift()).checked = false;
    compare.disabled = picked.length < 2;
  }

  function comparePicked() {
    const [after, before] = runs.filter((run) => picked.includes(run)).map((run) => encodeURIComponent(run.id));
    location.href = `/compare/${before}/${after}`;
  }

  function update() {
    const words = search.value.toLowerCase().split(/\s+/);
    const textOf = (run) => [run.id, run.name, run.spec, run.commit, run.status, ...run.tags].join(" ").toLowerCase();
    const found = runs.filter((run) => words.every((word) => textOf(run).includes(word)));
    const headers = ["Pick", "Run", "Result", "Spec", "Tags", "Started", "Cost"];
    fill(
      list,
      table(
        headers,
        found.map((run) => [boxes.get(run), ...runCells(run)]),
        6,
      ),
    );
    fill(charts, trendCards(found));
    fill(status, found.length < runs.length && `${found.length} of `, counted(runs.length, "run"));
  }

  const lead =
    "Each mark is a run, with its 95% interval. A line breaks where the metric, its rubric or its judge changed.";
  const cut = more && notice(`these are the latest ${runs.length} runs; \`evaldsl runs\` lists the others`);
  const top = h(
    "section",
    { tabindex: -1 },
    h("h1", "Runs"),
    cut,
    h("div.toolbar", h("div", search, compare)),
    status,
    list,
  );
  const trends = runs.some((run) => run.points.length) && section("trends", "Over time", lead, charts);
  fill(main, top, trends);
  drawBar(
    false,
    trends
      ? [
          ["Runs", top],
          ["Over time", trends],
        ]
      : [],
  );
  update();
}

function runCells(run) {
  return [
    [
      h("a", { href: `/runs/${encodeURIComponent(run.id)}` }, h("b", run.name ?? run.id)),
      run.name && h("small", run.id),
    ],
    [h(`span.outcome.${run.status}`, icon(run.sign), statusWord(run)), h("small", phrase(run.reason))],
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

export function drawProblem(main, { message, hint }) {
  drawBar(true);
  fill(main, emptyPage("Nothing to show", message, hint));
}
