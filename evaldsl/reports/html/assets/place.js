// The reader's place: how far each part is scrolled, which folds are open, and where the focus is.
// Drawing replaces the elements, so a place refers to them by name.

/**
 * @typedef {object} Place
 * @property {number} scrollY
 * @property {{ name: string | null, top: number } | undefined} landmark
 * @property {string | undefined} focus
 * @property {Record<string, boolean>} folds
 * @property {Record<string, [number, number]>} scrolled
 */

const NAMING_ATTRIBUTES = ["id", "href", "name", "value", "aria-label"];
const FOCUSABLE = "a, button, input, select, summary, [tabindex]";
const SCROLLING = ".opened, .scroll, .diff";

/**
 * Describe an element by its attributes or, if it has none of these, by its text or its class.
 * @type {(element: Element) => string}
 */
function identityOf(element) {
  const attributes = NAMING_ATTRIBUTES.map((name) => element.getAttribute(name));
  if (attributes.some((value) => value !== null)) return JSON.stringify(attributes);
  if (element.matches("button, summary")) return element.textContent;
  return element.className;
}

/**
 * Give each visible element that matches, after a name that no other has. The contents of a fold that is opened
 * meanwhile are included.
 * @param {string} selector
 * @returns {Generator<[string, HTMLElement]>}
 */
function* namedElements(selector) {
  const counts = new Map();
  for (const element of document.body.getElementsByTagName("*")) {
    if (!element.matches(selector) || !element.checkVisibility()) continue;
    const identity = `${element.tagName} ${identityOf(element)}`;
    counts.set(identity, (counts.get(identity) ?? 0) + 1);
    yield [`${identity} ${counts.get(identity)}`, /** @type {HTMLElement} */ (element)];
  }
}

function landmarks() {
  return [...document.querySelectorAll("main section[id], .row .key")].map((element) => ({
    name: element.id || element.textContent,
    top: element.getBoundingClientRect().top,
  }));
}

/** @type {() => Place} */
export function currentPlace() {
  /** @type {Place} */
  const place = { scrollY, landmark: undefined, focus: undefined, folds: {}, scrolled: {} };
  if (scrollY > 0) place.landmark = landmarks().findLast(({ top }) => top < innerHeight / 2);
  for (const [name, element] of namedElements(FOCUSABLE)) {
    if (element === document.activeElement) place.focus = name;
  }
  for (const [name, summary] of namedElements("summary")) place.folds[name] = summary.matches("[open] > *");
  for (const [name, part] of namedElements(SCROLLING)) place.scrolled[name] = [part.scrollLeft, part.scrollTop];
  return place;
}

/**
 * What the reader was looking at returns to where it was, although what is above it may have grown.
 * @type {(place: Place) => void}
 */
export function returnTo(place) {
  for (const [name, { parentElement: details }] of namedElements("summary")) {
    if (!(name in place.folds && details instanceof HTMLDetailsElement)) continue;
    details.open = place.folds[name];
    if (details.open) details.dispatchEvent(new Event("toggle")); // so that it is drawn before the page scrolls
  }
  for (const [name, element] of namedElements(FOCUSABLE)) {
    if (name === place.focus) element.focus({ preventScroll: true });
  }
  for (const [name, part] of namedElements(SCROLLING)) {
    if (name in place.scrolled) part.scrollTo(...place.scrolled[name]);
  }
  const landmark = landmarks().find(({ name }) => name === place.landmark?.name);
  if (landmark && place.landmark) scrollBy(0, landmark.top - place.landmark.top);
  else scrollTo(0, place.scrollY);
}

/**
 * Scroll to a section. The first one begins at the top of the page.
 * @type {(id: string | undefined) => void}
 */
export function goTo(id) {
  const element = document.getElementById(id ?? "");
  if (!element) return;
  element.focus({ preventScroll: true });
  if (element === sectionsShown()[0]) scrollTo(0, 0);
  else element.scrollIntoView();
}

const sectionsShown = () => [...document.querySelectorAll("main section[id]:not([hidden])")];

/** @type {(element: Element) => number} */
const topOf = (element) => element.getBoundingClientRect().top;

/** @type {(element: Element, limit?: number) => boolean} */
const beginsInView = (element, limit = innerHeight) => topOf(element) >= 0 && topOf(element) < limit;

/**
 * Name the section that the reader has moved to, or null if they are still at the one that was `meant`.
 * Without that, the first section is meant.
 * @type {(meant: string | undefined) => string | null}
 */
export function sectionMovedTo(meant) {
  const sections = sectionsShown();
  if (!sections.length) return null;
  const before = sections.find(({ id }) => id === meant) ?? sections[0];
  const focused = document.activeElement;
  const isAtEnd = scrollY + innerHeight >= document.documentElement.scrollHeight - 1;
  let now = sections.findLast((section) => topOf(section) < innerHeight / 3) ?? sections[0];
  if (beginsInView(before, isAtEnd ? innerHeight : innerHeight / 3)) now = before;
  // Several sections may be in view, and the one whose control is in use is the one that matters.
  if (focused?.matches("section *") && beginsInView(focused)) now = focused.closest("section[id]") ?? now;
  return now === before ? null : now.id;
}

/**
 * Make a change to the heights of some `texts`, and keep the part that is being read where it is.
 * @type {(texts: Element[], change: () => void) => void}
 */
export function keepingTextsInPlace(texts, change) {
  const visible = texts.filter((text) => text.checkVisibility());
  const anchors = [];
  for (const [part, own] of Map.groupBy(visible, (text) => text.closest(".opened"))) {
    const line = part ? topOf(part) + part.clientHeight / 3 : innerHeight / 3;
    const scroller = part ?? document.documentElement;
    if (scroller.scrollTop > 0) anchors.push({ scroller, ...anchorAt(line, own) });
  }
  change();
  for (const { scroller, text, share, y } of anchors) {
    const { top, height } = text.getBoundingClientRect();
    scroller.scrollBy(0, top + share * height - y);
  }
}

/**
 * Find the point of a text that is nearest to a line across the window, as a `share` of that text's height.
 * @type {(line: number, texts: Element[]) => { text: Element, share: number, y: number }}
 */
function anchorAt(line, texts) {
  const points = texts.map((text) => {
    const { top, bottom, height } = text.getBoundingClientRect();
    const y = Math.max(top, Math.min(line, bottom));
    return { text, share: height ? (y - top) / height : 0, y };
  });
  return points.sort((a, b) => Math.abs(a.y - line) - Math.abs(b.y - line))[0];
}
