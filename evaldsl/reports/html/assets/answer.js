// The answer, which comes first: passed or not, what changed, and which requirements were met.

import { rowChangeLines, sliceHeadlines, sliceRemarks, specChangesCard } from "./comparison.js";
import { counted, h, icon, notice, phrase, sentence, when } from "./dom.js";
import { arrowOf } from "./plots.js";
import { rankingCard } from "./ranking.js";

/** @typedef {{ evaluation: EvalData, metric: MetricData, line: LineData, change: ChangeData }} HeadlineChange */

const MOST_HEADLINES = 5;
const TONE_ORDER = ["worse", "better", "moved", "unclear"];
const OUTCOMES = /** @type {const} */ ({
  failed: { status: "failed", word: "fails" },
  "not shown": { status: "incomplete", word: "is not shown to pass" },
  "not checked": { status: "unchecked", word: "not checked" },
  passed: { status: "passed", word: "passes" },
});

/** @type {(run: RunData) => string} */
export const statusWord = (run) => run.status[0].toUpperCase() + run.status.slice(1);

/** @type {(data: ReportData) => HTMLElement} */
export function answer(data) {
  const { run, evals } = data;
  const hasFigures = evals.some((evaluation) => evaluation.metrics.length > 0);
  return h(
    "section.answer",
    { id: "answer" },
    h("h1", icon(run.status), statusWord(run), " ", h("span.reason", sentence(run.reason))),
    provenance(data),
    run.progress && progressCard(run.progress),
    data.notes.map((note) => h("p.stopped", sentence(note))),
    noticeCard("blockers", "Blockers", data.blockers, data.acceptLines.map(acceptLine)),
    noticeCard("accepted", "Accepted blockers", data.accepted),
    evals.map(({ name, ranking }) => ranking && rankingCard(ranking, evals.length > 1 && `${name}: `)),
    h("div.pair", changesCard(evals), requirementsCard(evals)),
    run.stopped && notice(`stopped: ${run.stopped}`),
    !run.progress && !hasFigures && notice("the run ended before its figures were made"),
    data.warnings.map(notice),
    data.specChanges && specChangesCard(data.specChanges),
  );
}

/** @type {(notice: NoticeData) => HTMLElement} */
function noticeMessage({ message, acceptIds }) {
  const ids = acceptIds.map((id) => [" ", h("code.tag", id)]);
  return h("p", h("b", sentence(message)), ids);
}

/** @type {(kind: "blockers" | "accepted", title: string, notices: NoticeData[], more?: Child) => Child} */
function noticeCard(kind, title, notices, more = []) {
  if (!notices.length) return null;
  const items = [...Map.groupBy(notices, ({ hint }) => hint)].map(([hint, alike]) =>
    h("li", alike.map(noticeMessage), hint && h("p.hint", sentence(hint))),
  );
  const lead = {
    blockers: "The run cannot pass while these remain.",
    accepted: "These would keep the run from passing, but the spec accepts them.",
  };
  return h(`div.card.${kind}`, h("h2", title, " ", h("small", lead[kind])), h("ul", items), more);
}

/** @type {(line: [string, string]) => Child} */
const acceptLine = ([advice, line]) => h("div.accept", h("p.quiet", phrase(advice)), h("pre", line));

/** @type {(progress: ProgressData) => HTMLElement} */
export const progressBar = ({ done, total }) =>
  h("progress", { value: total ? done : null, max: total || null, "aria-label": "Progress" });

/** @type {(progress: ProgressData) => HTMLElement} */
function progressCard(progress) {
  const remark = "This page follows the run. Its figures and intervals are computed when it ends.";
  return h("div.card", progressBar(progress), h("p.quiet", remark));
}

/** @type {(data: ReportData) => HTMLElement} */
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
  const items = facts.filter(Boolean).map((fact) => h("span.fact", [fact]));
  const tags = run.tags.map((tag) => h("span.tag", tag));
  return h("p.facts", items, tags);
}

/** @type {(evals: EvalData[]) => HeadlineChange[]} */
function headlineChanges(evals) {
  const changes = [];
  for (const evaluation of evals) {
    for (const metric of evaluation.metrics) {
      if (!metric.headline) continue;
      for (const line of metric.lines) {
        const { change } = line;
        if (change && Number.isFinite(change.value)) changes.push({ evaluation, metric, line, change });
      }
    }
  }
  return changes;
}

/** @type {(evals: EvalData[]) => Child} */
function changesCard(evals) {
  const leading = evals.filter((evaluation) => evaluation.leadsWithChanges);
  const named = evals.length > 1;
  const all = headlineChanges(leading);
  const moved = rowChangeLines(leading, named);
  if (!all.length && !moved.length) return null;

  const slices = sliceHeadlines(leading, named);
  const clear = all.filter(({ change }) => change.direction);
  clear.sort((a, b) => TONE_ORDER.indexOf(a.change.tone) - TONE_ORDER.indexOf(b.change.tone));
  let shown = clear.slice(0, MOST_HEADLINES);
  if (!clear.length) {
    const zerosLast = all.toSorted((a, b) => Number(!a.change.value) - Number(!b.change.value));
    shown = zerosLast.slice(0, slices.length ? 1 : MOST_HEADLINES);
  }

  const remarks = [];
  if (clear.length > shown.length) remarks.push(`${counted(clear.length - shown.length, "more clear change")} below.`);
  if (all.length > clear.length) {
    remarks.push(`No clear change in ${all.length - clear.length} of ${counted(all.length, "comparison")}.`);
  }
  remarks.push(...sliceRemarks(leading));
  const sources = [...new Set(leading.map((evaluation) => evaluation.source).filter(Boolean))];
  const items = shown.map((change) => headline(change, named));
  return h(
    "div.card.changes",
    h("h2", `What changed from ${sources.length === 1 ? sources[0] : "each baseline"}`),
    h("ul", items, slices),
    moved,
    remarks.length > 0 && h("p.quiet", remarks.join(" ")),
  );
}

/** @type {(shown: HeadlineChange, named: boolean) => HTMLElement} */
function headline({ evaluation, metric, line, change }, named) {
  return h(
    "li",
    h("span", h("b", named && `${evaluation.name}: `, metric.headline), ` of ${line.target} is ${line.text}`),
    h(`b.number.${change.tone}`, arrowOf(change.direction), change.text),
    h("small", change.conclusion.split(";")[0], ", ", line.pairs?.text ?? line.scored),
    h("small.number", change.interval),
  );
}

/**
 * List each requirement once, with its targets. Those that failed come first.
 * @type {(evals: EvalData[]) => Child}
 */
function requirementsCard(evals) {
  const failed = [];
  const others = [];
  for (const evaluation of evals) {
    for (const [text, results] of Map.groupBy(evaluation.requirements, (result) => result.text)) {
      const item = requirementItem([evals.length > 1 && `${evaluation.name}: `, h("code", text)], results);
      if (results.some((result) => result.outcome === "failed")) failed.push(item);
      else others.push(item);
    }
  }
  if (!failed.length && !others.length) return null;
  return h("div.card.requirements", h("h2", "Requirements"), h("ul", failed, others));
}

/** @type {(title: Child, results: RequirementData[]) => HTMLElement} */
function requirementItem(title, results) {
  const outcomes = results.map(({ outcome, target }) => {
    const { status, word } = OUTCOMES[outcome];
    return h(`span.outcome.${status}`, icon(status), `${target} ${word}`);
  });
  const reasons = [];
  for (const { reason, outcome, target } of results) {
    if (reason && outcome !== "not shown") reasons.push(h("small", `${target}: `, phrase(reason)));
  }
  return h("li", h("div", title), h("div.outcomes", outcomes), reasons);
}
