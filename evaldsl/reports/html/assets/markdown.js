// The Markdown that models write, as elements. HTML stays text, no link can be followed and no image is fetched.
// It is rendered here because parsing every output in Python would slow each report, for a view that is off by default.
// The page's policy allows no HTML strings, so this builds the elements itself, for the common syntax only.

import { h, scrolling } from "./dom.js";

const MOST_RENDERED = 200_000; // characters
const MOST_NESTED = 8;
const FENCE = /^ *(`{3,}|~{3,})[^`]*$/;
const HEADING = /^ {0,3}#{1,6} +(.*)/;
const RULE = /^ {0,3}(?:-{3,}|\*{3,}|_{3,}) *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^ {0,3}(?:[-*+]|(\d{1,9})([.)])) +/;
const DIVIDER = /^(?=.*\|)(?=.*-)[ |:-]+$/;
// Each span has a limit, so that the time stays linear in a text full of opening marks.
const SPAN = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<!`)(?<ticks>`{1,3})(?<code>[^`].{0,500}?)\k<ticks>(?!`)/,
    /\*\*(?<strong>\S(?:.{0,500}?\S)??)\*\*(?!\*)/,
    /(?<![\p{L}\p{N}*_])(?<mark>[*_])(?<em>[^\s*_](?:.{0,500}?\S)??)\k<mark>(?![\p{L}\p{N}*_])/u,
    /~~(?<s>\S.{0,500}?)~~/,
    /(?<image>!)?\[(?<name>[^[\]\n]{0,300})\]\((?<address>(?:[^\s()]|\([^\s()]{0,100}\)){1,500})\)/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "gu",
);

/** @type {(text: string, depth: number) => Child[]} */
function spans(text, depth) {
  if (depth >= MOST_NESTED) return [text];
  /** @type {Child[]} */
  const parts = [];
  let done = 0;
  for (const found of text.matchAll(SPAN)) {
    parts.push(text.slice(done, found.index), drawnSpan(found.groups ?? {}, depth + 1));
    done = found.index + found[0].length;
  }
  return [...parts, text.slice(done)];
}

/** @type {(groups: Record<string, string>, depth: number) => Child} */
function drawnSpan({ escaped, code, strong, em, s, image, name, address }, depth) {
  if (escaped) return escaped;
  if (address) return [image && "image: ", spans(name, depth), " ", h("small", `(${address})`)];
  if (strong) return h("strong", spans(strong, depth));
  if (em) return h("em", spans(em, depth));
  if (s) return h("s", spans(s, depth));
  return h("code", code);
}

/** @type {(tag: string, line: string) => HTMLElement} */
function markdownRow(tag, line) {
  const inner = line.trim().replace(/^\||\|$/g, "");
  const texts = inner.split(/(?<!\\)\|/).map((text) => text.trim().replaceAll("\\|", "|"));
  const cells = texts.map((text) => h(tag, { dir: "auto" }, spans(text, 0)));
  return h("tr", cells);
}

/** @type {(lines: string[]) => HTMLElement} */
function markdownTable([head, , ...body]) {
  const rows = body.map((line) => markdownRow("td", line));
  return scrolling(h("table", h("thead", markdownRow("th", head)), h("tbody", rows)));
}

/** @type {(lines: string[], depth: number) => HTMLElement[]} */
function blocks(lines, depth) {
  const parts = [];
  let at = 0;

  /**
   * Take this line, and the next ones for as long as the block `goesOn`.
   * @type {(goesOn: (line: string, place: number) => boolean) => string[]}
   */
  function take(goesOn) {
    const first = at++;
    while (at < lines.length && goesOn(lines[at], at)) at++;
    return lines.slice(first, at);
  }

  /** @type {(place: number) => boolean} */
  const isTable = (place) => lines[place].includes("|") && DIVIDER.test(lines[place + 1] ?? "");

  /** @type {(line: string, place: number) => boolean} */
  const opensBlock = (line, place) =>
    [FENCE, HEADING, RULE, QUOTE, ITEM].some((pattern) => pattern.test(line)) || isTable(place);

  /** @type {(firstItem: RegExpMatchArray) => HTMLElement} */
  function list([, start, delimiter]) {
    const items = [];
    while (at < lines.length) {
      const item = lines[at].match(ITEM);
      if (!item || item[2] !== delimiter) break;
      const [marker] = item;
      const leastIndent = marker.search(/\S/) + 2;
      const indent = new RegExp(`^ {${leastIndent},${Math.max(marker.length, leastIndent)}}`);
      const [first, ...rest] = take((line) => !line.trim() || indent.test(line));
      const inside = [first.slice(marker.length), ...rest.map((line) => line.replace(indent, ""))];
      items.push(h("li", blocks(inside, depth + 1)));
    }
    return h(start ? "ol" : "ul", { start, dir: "auto" }, items);
  }

  /** @type {(line: string) => HTMLElement} */
  function block(line) {
    const fence = line.match(FENCE)?.[1];
    if (fence) {
      const code = take((next) => !next.trim().startsWith(fence));
      at++;
      return h("pre", code.slice(1).join("\n"));
    }
    const heading = line.match(HEADING);
    if (heading) {
      at++;
      return h("p.heading", { dir: "auto" }, spans(heading[1], 0));
    }
    if (RULE.test(line)) {
      at++;
      return h("hr");
    }
    if (isTable(at)) return markdownTable(take((next) => next.includes("|")));
    const item = line.match(ITEM);
    if (depth < MOST_NESTED && item) return list(item);
    if (depth < MOST_NESTED && QUOTE.test(line)) {
      const quoted = take((next) => QUOTE.test(next)).map((next) => next.replace(QUOTE, ""));
      return h("blockquote", { dir: "auto" }, blocks(quoted, depth + 1));
    }
    const paragraph = take((next, place) => next.trim() !== "" && !opensBlock(next, place));
    return h("p.text", spans(paragraph.join("\n"), 0));
  }

  while (at < lines.length) {
    if (lines[at].trim()) parts.push(block(lines[at]));
    else at++;
  }
  return parts;
}

/**
 * Null for a text that is too long.
 * @type {(text: string) => HTMLElement[] | null}
 */
export const renderedMarkdown = (text) => (text.length > MOST_RENDERED ? null : blocks(text.split(/\r?\n/), 0));
