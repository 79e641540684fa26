// One side's output and scores, as both the list and an opened row show them.

import { marked } from "./difference.js";
import { h, icon } from "./dom.js";

/** The sides to set beside each other: all of them, or one target with the side that it is measured from. */
export function sidesShown({ sides }, target) {
  const places = sides.map((_, place) => place);
  const own = sides.findIndex((side) => side.target === target && !side.earlier);
  return own < 0 ? places : places.filter((place) => place === own || place === sides[own].reference);
}

/** `outputAt(place)` gives another side's output for the same row and repeat. */
export function outputOf({ output, failure }, sides, place, shown, outputAt) {
  if (failure !== undefined && failure !== null)
    return h("p.failure", icon("incomplete"), h("span", failure.reason ?? failure));
  if (typeof output !== "string") return null;
  const { reference } = sides[place];
  const followers = shown.filter((other) => sides[other].reference === place);
  const [other, tag] = reference !== null ? [reference, "ins"] : [followers.length === 1 ? followers[0] : null, "del"];
  const text = other === null ? output : marked(output, outputAt(other), tag);
  return h("p.output", { dir: "auto" }, output ? text : h("i.quiet", "empty"));
}

/** A move is of a whole row, so one of several repeats is shown without it. */
export const unmoved = (score) => score && { ...score, move: 0 };

export function scoreChip(score, { name, better }) {
  if (!score) return null;
  const direction = score.move > 0 ? "higher" : "lower";
  const moved = !score.move ? "" : !better ? "moved" : better === direction ? "better" : "worse";
  const tone = score.text === "unscored" ? "warned" : moved;
  const move = score.move ? h("span.move", score.move > 0 ? "▲ rose" : "▼ fell") : null;
  return h(`span.chip.${tone}`, h("span", `${name}:`), " ", h("b", score.text), move && " ", move);
}
