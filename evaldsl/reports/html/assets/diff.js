// Unified diffs: of the spec, and of a target's workspace.

import { differences } from "./difference.js";
import { fold, h, phrase } from "./dom.js";
import { withMarks } from "./text.js";

const MOST_OPEN_FILES = 5;

/** @typedef {{ sign: string, lines: string[] }} DiffGroup */

/**
 * Draw a unified diff. Where lines were replaced, the words that differ are marked.
 * @type {(lines: string[]) => Child}
 */
export function diffLines(lines) {
  /** @type {DiffGroup[]} */
  const groups = [];
  for (const line of lines) {
    const last = groups.at(-1);
    if (last && last.sign === line[0]) last.lines.push(line.slice(1));
    else groups.push({ sign: line[0], lines: [line.slice(1)] });
  }
  return groups.map((group, place) => {
    if (group.sign === "@") return hunkStart(group.lines[0]);
    if (group.sign === "-") return changedLines("div.removed", "del", group, groups[place + 1]);
    if (group.sign === "+") return changedLines("div.added", "ins", group, groups[place - 1]);
    if (group.sign === " ") return group.lines.map((line) => h("div", "  ", line));
    return group.lines.map((line) => h("div.quiet", group.sign, line));
  });
}

/**
 * A deleted file has no line to start at.
 * @type {(header: string) => Child}
 */
function hunkStart(header) {
  const line = Number(header.match(/\+(\d+)/)?.[1]);
  return line > 0 && h("div.quiet", `line ${line}`);
}

/** @type {(selector: string, tag: string, group: DiffGroup, neighbour: DiffGroup | undefined) => Child} */
function changedLines(selector, tag, { sign, lines }, neighbour) {
  const others = neighbour && "-+".includes(neighbour.sign) ? neighbour.lines : [];
  return lines.map((line, place) => {
    const marks = place < others.length ? differences(line, others[place]) : [];
    return h(selector, `${sign} `, withMarks(line, marks, tag));
  });
}

/** @type {(diff: DiffData) => HTMLElement} */
export function workspaceDiff({ summary, files, omitted }) {
  const items = files.map(([title, text]) => {
    if (!text) return h("p", h("code", title));
    return fold(h("code", title), () => h("pre.diff", diffLines(text.split("\n"))), files.length <= MOST_OPEN_FILES);
  });
  const remark = files.length > 0 ? omitted : summary;
  return h("div.changed-files", h("h4", "Changed files"), items, remark && h("p.quiet", phrase(remark)));
}
