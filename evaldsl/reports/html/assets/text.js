// A user's or a model's text: as it was written, with code in a fixed font and differences marked, or as Markdown.

import { choose, chosen } from "./address.js";
import { differences, sharedStart } from "./difference.js";
import { fill, h } from "./dom.js";
import { renderedMarkdown } from "./markdown.js";
import { keepingTextsInPlace } from "./place.js";

const EXCERPT = 1000; // characters; the list's style cuts it to a few lines
const SURELY_SEEN = { characters: 160, lines: 4 };
const LEAD_IN = 60; // characters before the first difference
const CODE = /^ *```[^`\n]*\n[^]*?(?:^ *```|(?![^]))|`[^`\n]{1,200}`/gm;
const CODE_LINE = /^(?:\t| {2,})(?![\s*+-]|\d+[.)] )|[;{}]$|^(?:def|class|import|from|SELECT|FROM|WHERE) /;

/**
 * The texts that can be shown as Markdown. Each is drawn anew inside its element, so that nothing around it is lost.
 * @type {WeakMap<Element, { isMarkdown: boolean, draw: (isMarkdown: boolean) => void }>}
 */
const switchable = new WeakMap();

const wantsMarkdown = () => Boolean(chosen().markdown);

/** @type {(text: string) => boolean} */
function looksLikeCode(text) {
  const lines = text.slice(0, EXCERPT).split("\n").filter(Boolean);
  if (lines.length <= 1 || text.includes("```")) return false;
  return lines.filter((line) => CODE_LINE.test(line)).length >= 0.6 * lines.length;
}

/**
 * Draw the text from `start` to `end`, with each of the `ranges` wrapped in a `tag`. `inside` draws each stretch.
 * @type {(start: number, end: number, ranges: Stretch[], tag: string, inside: (...ends: Stretch) => Child) => Child}
 */
function wrapped(start, end, ranges, tag, inside) {
  /** @type {Child[]} */
  const parts = [];
  let done = start;
  for (const [from, to] of ranges) {
    if (from >= end || to <= start) continue;
    const opening = Math.max(done, from);
    const closing = Math.min(end, to);
    parts.push(inside(done, opening), h(tag, [inside(opening, closing)]));
    done = closing;
  }
  return [...parts, inside(done, end)];
}

/** @type {(text: string, marks: Stretch[], tag: string, start?: number, end?: number) => Child} */
export const withMarks = (text, marks, tag, start = 0, end = text.length) =>
  wrapped(start, end, marks, tag, (from, to) => text.slice(from, to));

/** @type {(text: string) => Stretch[]} */
const codeIn = (text) => [...text.matchAll(CODE)].map((found) => [found.index, found.index + found[0].length]);

/**
 * @param {string} selector
 * @param {ShownText} shown
 * @param {number} start
 * @param {number} end
 * @param {string[]} others
 * @param {string} tag
 */
function textBetween(selector, { text, isData }, start, end, others, tag) {
  const isCode = isData || looksLikeCode(text);
  const element = h(`${selector}.${isCode ? "code" : ""}`);
  const canSwitch = !isCode && !start;

  /** @type {(isMarkdown: boolean) => void} */
  function draw(isMarkdown) {
    const rendered = canSwitch && isMarkdown && renderedMarkdown(text.slice(0, end));
    element.classList.toggle("markdown", Boolean(rendered));
    element.classList.toggle("text", !rendered);
    fill(element, rendered || asWritten({ text, isData: isCode }, start, end, others, tag));
    if (canSwitch) switchable.set(element, { isMarkdown, draw });
  }
  draw(wantsMarkdown());
  return element;
}

/** @type {(shown: ShownText, start: number, end: number, others: string[], tag: string) => Child} */
function asWritten({ text, isData }, start, end, others, tag) {
  /** @type {Stretch[]} */
  let marks = [];
  if (others.length === 1) {
    const beyond = end + EXCERPT; // so that the cut itself is not marked
    const found = differences(text.slice(start, beyond), others[0].slice(start, beyond));
    marks = found.map(([from, to]) => [from + start, to + start]);
  }
  const code = isData ? [] : codeIn(text.slice(0, end));
  const last = Math.min(end, text.length);
  const content = wrapped(start, last, code, "code", (from, to) => withMarks(text, marks, tag, from, to));
  return [start > 0 && "… ", content, end < text.length && " …"];
}

/**
 * If there is one of `others`, the words that it lacks are marked with the `tag`.
 * @type {(selector: string, shown: ShownText, others?: string[], tag?: string) => HTMLElement}
 */
export const wholeText = (selector, shown, others = [], tag = "ins") =>
  textBetween(selector, shown, 0, Infinity, others, tag);

/**
 * Draw the start of a text. If that is the same in those that it is `unlike`, begin just before the first difference.
 * @type {(selector: string, shown: ShownText, others?: string[], tag?: string, unlike?: string[]) => HTMLElement}
 */
export function excerpt(selector, shown, others = [], tag = "ins", unlike = others) {
  const { text } = shown;
  const shared = Math.min(...unlike.filter((other) => other !== text).map((other) => sharedStart(text, other)));
  const same = text.slice(0, Number.isFinite(shared) ? shared : 0);
  let start = 0;
  if (same.length > SURELY_SEEN.characters || same.split("\n").length > SURELY_SEEN.lines) {
    const leadIn = same.slice(-LEAD_IN).split("\n").slice(-2).join("\n");
    start = same.length - leadIn.length;
    if (leadIn.length === LEAD_IN) start += leadIn.search(/\s/) + 1; // not within a word
    if (/[\udc00-\udfff]/.test(text[start])) start -= 1; // nor within a character
  }
  return textBetween(selector, shown, start, start + EXCERPT, others, tag);
}

export function markdownSwitch() {
  const onclick = () => choose({ markdown: wantsMarkdown() ? null : "on" }, true);
  const attributes = { onclick, title: "Show texts as rendered Markdown", "aria-pressed": String(wantsMarkdown()) };
  return h("button.switch.markdown-switch", attributes, "Markdown");
}

/** Set the page's texts and Markdown buttons from the address. */
export function followMarkdown() {
  const isMarkdown = wantsMarkdown();
  for (const button of document.querySelectorAll(".markdown-switch")) {
    button.setAttribute("aria-pressed", String(isMarkdown));
  }
  const texts = [...document.querySelectorAll(".text, .markdown")];
  const outdated = texts.filter((text) => switchable.get(text)?.isMarkdown === !isMarkdown);
  keepingTextsInPlace(outdated, () => {
    for (const text of outdated) switchable.get(text)?.draw(isMarkdown);
  });
}
