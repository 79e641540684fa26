// The page of one run: the answer, then one eval's sections, as the address chooses.

import { chosen, followAddress, linkTo, restate } from "./address.js";
import { answer } from "./answer.js";
import { drawBar } from "./bar.js";
import { costSection, setupSection } from "./cost.js";
import { setNamed, withRows } from "./dataset.js";
import { rowDialog } from "./detail.js";
import { fill, h } from "./dom.js";
import { filtersIn } from "./filters.js";
import { healthSection } from "./health.js";
import { metricsSection, unfoldSlices } from "./metrics.js";
import { choiceSection } from "./ranking.js";
import { rowsSection } from "./rows.js";
import { scoresSection } from "./scores.js";
import { followMarkdown } from "./text.js";

/**
 * `links` lead to the viewer's other pages.
 * @type {(main: HTMLElement, data: ReportData, blocks: RowBlock[], links?: Child[]) => Promise<void>}
 */
export function drawReport(main, data, blocks, links = []) {
  const evals = withRows(data.evals, blocks);
  const body = h("div");
  const dialog = rowDialog();
  const tabs = evals.map(({ name, size }) =>
    h("a", { href: linkTo({ eval: name }) }, h("b", name), " ", h("small", size)),
  );
  const parts = [answer(data), tabs.length > 1 && h("nav.tabs", { "aria-label": "Evals" }, tabs), body, dialog.element];
  /** @type {Evaluation | undefined | null} */
  let drawn = null; // undefined for a run that has no evals
  /** @type {ReturnType<typeof rowsSection> | null} */
  let rows = null;
  /** @type {[string, HTMLElement][]} */
  let places = [];

  /** @type {(evaluation: Evaluation | undefined) => void} */
  function drawEval(evaluation) {
    rows = evaluation?.rows.length ? rowsSection(evaluation) : null;
    const sections = {
      Choice: evaluation?.ranking && choiceSection(evaluation.ranking),
      Metrics: evaluation && metricsSection(evaluation),
      Scores: evaluation && scoresSection(evaluation),
      Health: evaluation && healthSection(evaluation),
      Cost: costSection(data, evaluation),
      Rows: rows?.element,
      Setup: setupSection(data, evaluation),
    };
    fill(body, Object.values(sections));
    places = [];
    for (const [title, element] of Object.entries(sections)) {
      if (element) places.push([title, element]);
    }
    tabs.forEach((tab, place) => tab.setAttribute("aria-current", String(evals[place] === evaluation)));
    drawn = evaluation;
  }

  /** The page is shown only once its rows are drawn, so that it has its full height when it is scrolled. */
  async function draw() {
    const choices = chosen();
    const evaluation = evals.find(({ name }) => name === choices.eval) ?? evals.at(0);
    const isOther = evaluation !== drawn;
    if (isOther) drawEval(evaluation);
    if (evaluation) restate(filtersForLostBar(evaluation, choices.set));
    unfoldSlices(body);
    const matching = await rows?.update();
    if (!body.isConnected) fill(main, parts);
    if (isOther) drawBar(links, places);
    if (evaluation && matching) await dialog.update(evaluation, matching);
    followMarkdown();
  }
  return followAddress(draw, sectionOfChoices);
}

/** @type {(choices: Choices) => string | undefined} */
function sectionOfChoices(choices) {
  const isOfRows = choices.row || choices.shown || Object.keys(filtersIn(choices)).length > 0;
  return isOfRows ? "rows" : undefined;
}

/**
 * A score's bars change as a run goes on. The rows of one that is gone are found by its target, score and value.
 * @type {(evaluation: Evaluation, set: string | undefined) => ChoiceChanges}
 */
function filtersForLostBar(evaluation, set) {
  const bar = set?.match(/^([^:]+):([^:]+):is:(.+)$/);
  if (!bar || setNamed(evaluation, set)) return {};
  const [, quotedTarget, score, value] = bar;
  if (!evaluation.scores.some(({ name }) => name === score)) return {};
  const target = new URLSearchParams(`target=${quotedTarget}`).get("target");
  return { set: null, target, score, value };
}
