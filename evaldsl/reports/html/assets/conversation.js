// An agent's episode: its turns, each tool call with its result, and the change in state.

import { attachmentFigure } from "./attachments.js";
import { counted, fold, grouped, h } from "./dom.js";
import { wholeText } from "./text.js";

/** @typedef {NonNullable<EpisodeData["changes"]>} StateChanges */

const MOST_LINES = 12; // a text with more, or with more characters, starts folded
const MOST_CHARACTERS = 600;
const SPEAKERS = ["system", "user", "assistant", "tool"];

/** @type {(text: string) => boolean} */
const isLong = (text) => text.length > MOST_CHARACTERS || text.split("\n").length > MOST_LINES;

/**
 * Fold a text. Unlike with `fold`, it is drawn at once, so that the browser's search finds what is inside.
 * @type {(text: string, content: Child, preview?: string) => HTMLElement}
 */
function foldedText(text, content, preview = text.replace(/\s+/g, " ").slice(0, 300)) {
  const lines = text.split("\n").length;
  const size = lines > 1 ? counted(lines, "line") : `${grouped(text.length)} characters`;
  return h("details.long", h("summary", h("span", h("small", size), h("span.start", preview))), content);
}

/**
 * Draw an input or a `let` of an agent's row.
 * @type {(shown: ShownText) => HTMLElement}
 */
export const foldedIfLong = (shown) =>
  isLong(shown.text) ? foldedText(shown.text, h("pre", shown.text)) : wholeText("div", shown);

/** @type {(text: string) => HTMLElement} */
function dataText(text) {
  const content = h("pre", text);
  return isLong(text) ? foldedText(text, content) : content;
}

/** @type {(part: TurnData["parts"][number], role?: string) => HTMLElement} */
export function turnPart([kind, content], role) {
  if (kind === "attachment") return attachmentFigure(content);
  if (kind === "data") return dataText(content);
  let shown = wholeText("div.said", { text: content });
  if ((kind === "thinking" || role === "system") && isLong(content)) shown = foldedText(content, shown);
  if (kind === "thinking") return h("div.thinking", h("small", "thinking"), shown);
  return shown;
}

/** @type {(turn: TurnData) => Child} */
function turnContent({ parts, role, uses }) {
  if (!parts.length && !uses.length) return h("i.quiet", "empty");
  return parts.map((part) => turnPart(part, role));
}

const errorChip = () => h("span.chip.worse", "error");

/** @type {(use: ToolUseData) => HTMLElement} */
function toolUse({ name, arguments: given, result, took, traceback }) {
  const mark = result ? result.error && errorChip() : h("span.chip.warned", "no result");
  return h(
    result?.error ? "details.use.erred" : "details.use",
    { open: true },
    h("summary", h("code", name), " ", mark, " ", h("small", took)),
    h(
      "dl",
      [h("dt", "arguments"), h("dd", dataText(given))],
      result && [h("dt", "result"), h("dd", turnContent(result))],
      traceback && [
        h("dt", "traceback"),
        h("dd", foldedText(traceback, h("pre", traceback), "not shown to the model")),
      ],
    ),
  );
}

/** @type {(turn: TurnData) => HTMLElement} */
function turnItem(turn) {
  const remark = [turn.step && `step ${turn.step}`, turn.took].filter(Boolean).join(" · ");
  return h(
    SPEAKERS.includes(turn.role) ? `li.by-${turn.role}` : "li",
    h("p.speaker", h("b", turn.title), " ", turn.error && errorChip(), " ", h("small", remark)),
    turnContent(turn),
    turn.uses.map(toolUse),
  );
}

/** @type {(turns: TurnData[]) => HTMLElement} */
export const turnList = (turns) => h("ol.turns", turns.map(turnItem));

/** @type {(tag: string, text: string | null) => HTMLElement} */
const stateValue = (tag, text) => (text === null ? h("i.quiet", "absent") : h(tag, h("code", text)));

/** @type {(change: StateChanges[number]) => HTMLElement} */
const stateItem = ([path, before, after]) =>
  h("li", h("code.path", path), " ", h("span", stateValue("del", before), " → ", stateValue("ins", after)));

/** @type {(changes: StateChanges) => HTMLElement} */
function stateChanges(changes) {
  if (!changes.length) return h("p.quiet", "The state is unchanged.");
  const title = h("b", `${counted(changes.length, "change")} in state`);
  return fold(title, () => h("ul.state", changes.map(stateItem)), changes.length <= MOST_LINES);
}

/**
 * Draw one side of an opened row, in three parts that line up with those of the sides beside it.
 * @type {(head: Child, episode: EpisodeData, requests: (() => Child) | null, open: boolean) => HTMLElement}
 */
export function agentSide(head, { summary, turns, changes }, requests, open) {
  const title = [h("b", "Conversation"), " ", h("small", summary)];
  return h(
    "div.side.agent",
    h("div.head", head),
    h("div", changes && stateChanges(changes)),
    h(
      "div",
      fold(title, () => turnList(turns), open),
      requests && fold(h("b", "Exact requests"), requests),
    ),
  );
}
