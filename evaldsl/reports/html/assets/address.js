// What the reader has chosen lives in the address, after the #, so that every view and row has a link.

import { currentPlace, goTo, returnTo, sectionMovedTo } from "./place.js";

/** @typedef {import("./place.js").Place} Place */
/** @typedef {{ draw: () => unknown, sectionImplied: (choices: Choices) => string | undefined }} Follower */

const SETTINGS = ["open", "markdown"]; // choices that last when a link is followed

/** @type {Follower | null} */
let follower = null;
/** @type {string | null} */
let stepShown = null; // the step of the history that is on the screen
/** @type {string | null} */
let stepArriving = null; // the same, until it has been drawn and scrolled
/** @type {Map<string, Place>} */
const placesLeft = new Map(); // by step

/** @type {() => Choices} */
export const chosen = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** @type {(choices: ChoiceChanges) => string} */
export function linkTo(choices) {
  const given = new URLSearchParams();
  for (const [name, value] of Object.entries(choices)) {
    if (value !== null && value !== undefined && value !== "") given.set(name, String(value));
  }
  return `#${given}`;
}

const newStep = () => ({ step: `evaldsl.place.${Math.random()}` });

function rememberPlace() {
  if (stepShown === null || stepShown === stepArriving) return;
  const place = currentPlace();
  placesLeft.set(stepShown, place);
  try {
    sessionStorage.setItem(stepShown, JSON.stringify(place));
  } catch {
    // Without storage, a place lasts only as long as the page.
  }
}

/** @type {(step: string) => Place | null} */
function placeLeftAt(step) {
  try {
    return placesLeft.get(step) ?? JSON.parse(sessionStorage.getItem(step) ?? "null");
  } catch {
    return null;
  }
}

const sectionMeant = () => chosen().at ?? follower?.sectionImplied(chosen());

/** Keep the section that is being read in the address, so that a copy opens there. */
function noteSection() {
  if (!follower || stepShown === stepArriving || document.querySelector("dialog[open]")) return;
  const section = sectionMovedTo(sectionMeant());
  if (section === null) return;
  const isImplied = sectionMovedTo(follower.sectionImplied(chosen())) === null;
  const at = isImplied ? null : section;
  history.replaceState(history.state, "", linkTo({ ...chosen(), at }));
}

/**
 * Draw what the address says. `move` then takes the reader to the right place, unless they have gone on.
 * @type {(move?: () => void) => Promise<void>}
 */
async function showStep(move) {
  const { step } = history.state;
  stepShown = step;
  if (move) stepArriving = step;
  noteSection(); // before an opened row takes the focus
  await follower?.draw();
  if (!move || step !== stepShown) return;
  stepArriving = null;
  move();
}

/** @type {(link: string, replace: boolean) => void} */
function setAddress(link, replace) {
  if (link === linkTo(chosen())) return;
  const isSameView = link === linkTo({ ...chosen(), at: null });
  if (replace || isSameView) {
    history.replaceState(history.state, "", link);
    return;
  }
  rememberPlace();
  history.pushState(newStep(), "", link);
}

/**
 * Change some choices. One that `replace`s, as typing does, adds no step to the browser's history.
 * @type {(changes: ChoiceChanges, replace?: boolean) => void}
 */
export function choose(changes, replace = false) {
  setAddress(linkTo({ ...chosen(), ...changes }), replace);
  showStep();
}

/**
 * Write some choices in another form, while the page is being drawn.
 * @type {(changes: ChoiceChanges) => void}
 */
export const restate = (changes) => setAddress(linkTo({ ...chosen(), ...changes }), true);

// A step of the history that was seen before opens where the reader left it, and any other at its section.
function arrive() {
  rememberPlace();
  if (!history.state?.step) history.replaceState(newStep(), "");
  const place = placeLeftAt(history.state.step);
  if (place) return showStep(() => returnTo(place));
  return showStep(() => {
    scrollTo(0, 0);
    goTo(sectionMeant());
  });
}

/**
 * Call `draw` now and at each change. `sectionImplied` says where an address opens if it names no section.
 * @type {(draw: Follower["draw"], sectionImplied?: Follower["sectionImplied"]) => Promise<void>}
 */
export async function followAddress(draw, sectionImplied = () => undefined) {
  const isFirst = !follower;
  follower = { draw, sectionImplied };
  if (!isFirst) {
    await draw();
    return;
  }
  history.scrollRestoration = "manual"; // the browser would scroll before the rows are drawn
  addEventListener("popstate", arrive);
  await arrive();
}

/** @type {(event: MouseEvent) => boolean} */
export const isPlainClick = (event) => !(event.button || event.ctrlKey || event.metaKey || event.shiftKey);

/** @type {(event: Event, selector: string) => Element | null} */
export const clickedIn = ({ target }, selector) => (target instanceof Element ? target.closest(selector) : null);

addEventListener("pagehide", rememberPlace);
addEventListener("scrollend", noteSection);
addEventListener("click", (event) => {
  const link = clickedIn(event, "a[href^='#']")?.getAttribute("href");
  if (!link || event.defaultPrevented || !isPlainClick(event)) return;
  event.preventDefault();
  const settings = Object.entries(chosen()).filter(([name]) => SETTINGS.includes(name));
  setAddress(linkTo(Object.fromEntries([...new URLSearchParams(link.slice(1)), ...settings])), false);
  showStep(() => goTo(sectionMeant()));
});
