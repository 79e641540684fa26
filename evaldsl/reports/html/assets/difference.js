// Where two texts differ.

const MOST_COMPARISONS = 4_000_000;
const LEAST_SHARED = 0.25; // between texts less alike than this, marks would only be noise
const WORD = /^[ \t]+|[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|[\p{L}\p{M}\p{N}]+|\S/gmu;

/**
 * Say of each of our words whether it is in a longest sequence that both have.
 * @type {(ours: string[], theirs: string[]) => boolean[]}
 */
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
  let i = 0;
  let j = 0;
  while (i < ours.length && j < theirs.length) {
    if (ours[i] === theirs[j]) {
      shared[i] = true;
      i++;
      j++;
    } else if (lengths[(i + 1) * width + j] >= lengths[i * width + j + 1]) {
      i++;
    } else {
      j++;
    }
  }
  return shared;
}

/** @type {(ours: ArrayLike<string>, theirs: ArrayLike<string>) => number} */
export function sharedStart(ours, theirs) {
  let length = 0;
  while (length < ours.length && ours[length] === theirs[length]) length++;
  return length;
}

/**
 * Find each run of words that the other text lacks.
 * @type {(text: string, other: string) => Stretch[]}
 */
export function differences(text, other) {
  if (other === text) return [];
  const found = [...text.matchAll(WORD)];
  const theirs = other.match(WORD) ?? [];
  const ours = found.map(([word]) => word);
  // What both start and end with is left out of the comparison, so an edit in a long text is still found.
  const head = sharedStart(ours, theirs);
  const tail = sharedStart(ours.slice(head).reverse(), theirs.slice(head).reverse());
  const ourMiddle = ours.slice(head, ours.length - tail);
  const theirMiddle = theirs.slice(head, theirs.length - tail);
  if (ourMiddle.length * theirMiddle.length > MOST_COMPARISONS) return [];
  const shared = [...Array(head).fill(true), ...sharedWords(ourMiddle, theirMiddle), ...Array(tail).fill(true)];
  const shorter = Math.min(ours.length, theirs.length);
  if (shorter > 8 && shared.filter(Boolean).length < LEAST_SHARED * shorter) return [];
  /** @type {Stretch[]} */
  const ranges = [];
  found.forEach(({ index }, place) => {
    if (shared[place]) return;
    const end = index + ours[place].length;
    if (place > 0 && !shared[place - 1]) ranges[ranges.length - 1][1] = end;
    else ranges.push([index, end]);
  });
  return ranges;
}
