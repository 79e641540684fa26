// A text with the words marked that another lacks.

import { h } from "./dom.js";

const MOST_COMPARISONS = 4_000_000;
const LEAST_SHARED = 0.25; // between texts less alike than this, marks would only be noise
const WORD = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|[\p{L}\p{M}\p{N}]+|\S/gu;

/** Whether each of our words is in a longest sequence that both have. */
function sharedWords(ours, theirs) {
  const width = theirs.length + 1;
  const lengths = new Uint16Array((ours.length + 1) * width);
  for (let i = ours.length - 1; i >= 0; i--) {
    for (let j = theirs.length - 1, at = i * width + j; j >= 0; j--, at--) {
      lengths[at] =
        ours[i] === theirs[j] ? lengths[at + width + 1] + 1 : Math.max(lengths[at + width], lengths[at + 1]);
    }
  }
  const shared = ours.map(() => false);
  for (let i = 0, j = 0; i < ours.length && j < theirs.length;) {
    if (ours[i] === theirs[j]) ((shared[i++] = true), j++);
    else if (lengths[(i + 1) * width + j] >= lengths[i * width + j + 1]) i++;
    else j++;
  }
  return shared;
}

/** `tag` is "ins" for the newer text and "del" for the one that it is measured from. */
export function marked(text, other, tag) {
  if (typeof other !== "string" || other === text) return text;
  const [ours, theirs] = [[...text.matchAll(WORD)], other.match(WORD) ?? []];
  if (ours.length * theirs.length > MOST_COMPARISONS) return text;
  const shared = sharedWords(
    ours.map(([word]) => word),
    theirs,
  );
  const shorter = Math.min(ours.length, theirs.length);
  if (shorter > 8 && shared.filter(Boolean).length < LEAST_SHARED * shorter) return text;
  const pieces = [];
  let done = 0;
  for (let first = shared.indexOf(false); first >= 0;) {
    const next = shared.indexOf(true, first);
    const last = ours[(next < 0 ? ours.length : next) - 1];
    const [start, end] = [ours[first].index, last.index + last[0].length];
    pieces.push(text.slice(done, start), h(tag, text.slice(start, end)));
    done = end;
    first = next < 0 ? -1 : shared.indexOf(false, next);
  }
  return [...pieces, text.slice(done)];
}
