// What the reader has chosen lives in the address, after the #, so that every view and row has a link.

const SETTINGS = ["open", "markdown"]; // choices that last when a link is followed

/** @type {((isNew: boolean) => unknown) | null} */
let follow = null;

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

/** @type {(link: string, replace: boolean, isNew: boolean) => void} */
function visit(link, replace, isNew) {
  if (link !== linkTo(chosen())) {
    if (replace) history.replaceState({ scrollY }, "", link);
    else history.pushState({ scrollY }, "", link);
  }
  follow?.(isNew);
}

/**
 * Change some choices. One that `replace`s, as typing does, adds no step to the browser's history.
 * @type {(changes: ChoiceChanges, replace?: boolean) => void}
 */
export const choose = (changes, replace = false) => visit(linkTo({ ...chosen(), ...changes }), replace, false);

// A step of the history that was seen before has a state, and the browser scrolls back to where the reader left it.
function arrive() {
  const isNew = !history.state;
  if (isNew) history.replaceState({}, "");
  follow?.(isNew);
}

/**
 * Call `draw` now and at each change. It `isNew` where the reader came by a link, and must be led there.
 * @type {(draw: (isNew: boolean) => unknown) => Promise<void>}
 */
export async function followAddress(draw) {
  const isFirst = !follow;
  const scrolled = history.state?.scrollY;
  follow = draw;
  if (!history.state) history.replaceState({}, "");
  await draw(isFirst);
  if (isFirst && scrolled !== undefined) scrollTo(0, scrolled); // the page was still empty when the browser tried
}

/** @type {(event: MouseEvent) => boolean} */
export const isPlainClick = (event) => !(event.button || event.ctrlKey || event.metaKey || event.shiftKey);

/** @type {(event: Event, selector: string) => Element | null} */
export const clickedIn = ({ target }, selector) => (target instanceof Element ? target.closest(selector) : null);

addEventListener("hashchange", arrive);
addEventListener("scrollend", () => history.replaceState({ scrollY }, ""));
addEventListener("click", (event) => {
  const link = clickedIn(event, "a[href^='#']")?.getAttribute("href");
  if (!link || event.defaultPrevented || !isPlainClick(event)) return;
  event.preventDefault();
  const settings = Object.entries(chosen()).filter(([name]) => SETTINGS.includes(name));
  visit(linkTo(Object.fromEntries([...new URLSearchParams(link.slice(1)), ...settings])), false, true);
});
