// The answer, which comes first: passed or not, what changed, and which requirements were met.

import { rowChangeLines, sliceHeadlines, sliceRemarks, specChangesCard } from "./comparison.js";
import { counted, h, icon, notice, phrase, sentence, when } from "./dom.js";
import { arrowOf } from "./plots.js";
import { rankingCard } from "./ranking.js";

const MOST_HEADLINES = 5;
const TONE_ORDER = ["worse", "better", "moved", "unclear"];
const OUTCOMES = new Map([
  ["failed", ["failed", "fails"]],
  ["not shown", ["incomplete", "not shown"]],
  ["not checked", ["unchecked", "not checked"]],
  ["passed", ["passed", "passes"]],
]);

export const statusWord = (run) => run.status[0].toUpperCase() + run.status.slice(1);

export function answer(data) {
  const { run } = data;
  const unfinished =
    !run.progress && !data.evals.some((it) => it.metrics.length) && "the run ended before its figures were made";
  const notices = [run.stopped && `stopped: ${run.stopped}`, unfinished, ...data.warnings];
  return h(
    "section.answer",
    { id: "answer" },
    h("h1", icon(run.status), statusWord(run), " ", h("span.reason", sentence(run.reason))),
    provenance(data),
    run.progress && progressCard(run.progress),
    data.notes.map((note) => h("p.stopped", sentence(note))),
    data.evals.map((it) => it.ranking && rankingCard(it, data.evals.length > 1)),
    h("div.pair", changes(data.evals), requirements(data.evals)),
    noticeCard("Blockers", data.blockers, data.acceptLines.map(acceptLine)),
    noticeCard("Accepted", data.accepted),
    notices.filter(Boolean).map(notice),
    data.specChanges && specChangesCard(data.specChanges),
  );
}

function noticeCard(title, lines, more = []) {
  const items = lines.map((line) => h("li", sentence(line)));
  return items.length > 0 && h(`div.card.${title.toLowerCase()}`, h("h2", title), h("ul.notes", items), more);
}

const acceptLine = ([advice, line]) => [h("p.quiet", phrase(advice)), h("p", h("code", line))];

export const progressBar = ({ done, total }) =>
  h("progress", { value: total ? done : null, max: total || null, "aria-label": "Progress" });

function progressCard(progress) {
  const said = "This page follows the run. Its figures and intervals are computed when it ends.";
  return h("div.card", progressBar(progress), h("p.quiet", said));
}

function provenance({ run, against, evals }) {
  const facts = [
    run.name && h("b", run.name),
    run.spec,
    evals.length === 1 && evals[0].size,
    when(run.started),
    ["run ", h("code", run.id)],
    against && ["against ", against.name && `${against.name} `, h("code", against.id)],
    run.commit && ["commit ", h("code", run.commit)],
  ];
  const tags = run.tags.map((tag) => h("span.tag", tag));
  return h(
    "p.facts",
    facts.filter(Boolean).map((fact) => h("span.fact", [fact])),
    tags,
  );
}

function changes(evals) {
  const [leading, named] = [evals.filter((it) => it.leadsWithChanges), evals.length > 1];
  const all = leading.flatMap((evaluation) =>
    evaluation.metrics.flatMap((metric) =>
      metric.lines
        .filter((line) => metric.headline && Number.isFinite(line.change?.value))
        .map((line) => ({ evaluation, metric, line })),
    ),
  );
  const moved = rowChangeLines(leading, named);
  if (!all.length && !moved.length) return null;
  const rank = ({ line }) => TONE_ORDER.indexOf(line.change.tone);
  const clear = all.filter(({ line }) => line.change.direction).sort((a, b) => rank(a) - rank(b));
  const slices = sliceHeadlines(leading, named);
  const unclear = all.toSorted((a, b) => !a.line.change.value - !b.line.change.value);
  const shown = clear.length ? clear.slice(0, MOST_HEADLINES) : unclear.slice(0, slices.length ? 1 : MOST_HEADLINES);
  const sources = [...new Set(leading.map((it) => it.source).filter(Boolean))];
  const rest = [
    clear.length > shown.length && `${counted(clear.length - shown.length, "more clear change")} below.`,
    all.length > clear.length &&
      `No clear change in ${all.length - clear.length} of ${counted(all.length, "comparison")}.`,
    ...sliceRemarks(leading),
  ];
  return h(
    "div.card.changes",
    h("h2", `What changed from ${sources.length === 1 ? sources[0] : "each baseline"}`),
    h(
      "ul",
      shown.map((it) => headline(it, named)),
      slices,
    ),
    moved,
    rest.some(Boolean) && h("p.quiet", rest.filter(Boolean).join(" ")),
  );
}

function headline({ evaluation, metric, line }, named) {
  const { change } = line;
  return h(
    "li",
    h("span", h("b", named && `${evaluation.name}: `, metric.headline), ` of ${line.target} is ${line.text}`),
    h(`b.number.${change.tone}`, arrowOf(change.direction), change.text),
    h("small", change.conclusion.split(";")[0], ", ", line.pairs?.text ?? line.scored),
    h("small.number", change.interval),
  );
}

function requirements(evals) {
  const items = evals.flatMap((evaluation) =>
    [...new Set(evaluation.requirements.map((it) => it.text))].map((text) => {
      const results = evaluation.requirements.filter((it) => it.text === text);
      const title = [evals.length > 1 && `${evaluation.name}: `, h("code", text)];
      return { failed: results.some((it) => it.outcome === "failed"), element: requirement(title, results) };
    }),
  );
  items.sort((a, b) => b.failed - a.failed);
  return (
    items.length > 0 &&
    h(
      "div.card.requirements",
      h("h2", "Requirements"),
      h(
        "ul",
        items.map((it) => it.element),
      ),
    )
  );
}

function requirement(title, results) {
  const outcomes = results.map(({ outcome, target }) => {
    const [status, word] = OUTCOMES.get(outcome);
    return h(`span.outcome.${status}`, icon(status), `${target} ${word}`);
  });
  const reasons = results
    .filter((it) => it.reason && it.outcome !== "not shown")
    .map((it) => h("small", `${it.target}: `, phrase(it.reason)));
  return h("li", h("div", title), h("div.outcomes", outcomes), reasons);
}
