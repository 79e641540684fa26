// Requests to the viewer, and keeping a page up to date by them.

import { fill, h, notice } from "./dom.js";

const PAUSE = 1000; // milliseconds
const IDLE_SHARE = 4; // a page that is slow to make waits this many times as long, so as not to slow the run

/**
 * Fetch the page at an address as data, or null if there is nothing to say. It throws what the viewer refused.
 * @type {(address: string, options?: RequestInit) => Promise<PageContent | null>}
 */
export async function ask(address, options = {}) {
  const headers = { Accept: "application/json", ...options.headers };
  const response = await fetch(address, { ...options, headers }).catch(() => {
    throw new Error("the viewer does not answer; start it again with `evaldsl view`");
  });
  if (response.status === 204) return null;
  /** @type {PageContent} */
  const page = await response.json();
  if (page.data.page === "problem") throw new Error([page.data.message, page.data.hint].filter(Boolean).join("; "));
  return page;
}

/** @type {(error: unknown) => string} */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

const isInUse = () => document.querySelector("dialog[open], :is(select:open)") || String(getSelection());

/**
 * Describe an element by its attributes or, if it has none of these, by its text.
 * @type {(element: Element) => string}
 */
function identityOf(element) {
  const attributes = ["href", "name", "value", "aria-label"].map((name) => element.getAttribute(name) ?? "");
  return JSON.stringify(attributes.some(Boolean) ? attributes : element.textContent);
}

/**
 * Drawing replaces the elements, so afterwards the focus goes to the one that is most alike.
 * @type {(draw: () => unknown) => Promise<void>}
 */
async function keepingFocus(draw) {
  const focused = document.activeElement;
  await draw();
  if (!focused || focused.isConnected) return;
  const candidates = [...document.querySelectorAll(focused.tagName)];
  const alike = candidates.find((element) => identityOf(element) === identityOf(focused));
  if (alike instanceof HTMLElement || alike instanceof SVGElement) alike.focus({ preventScroll: true });
}

function landmarks() {
  return [...document.querySelectorAll("main section[id], .row .key")].map((element) => ({
    name: element.id || element.textContent,
    top: element.getBoundingClientRect().top,
  }));
}

/**
 * Keep what the reader is looking at where it is, although what is above it may grow.
 * @type {(draw: () => unknown) => Promise<void>}
 */
async function keepingPlace(draw) {
  const before = scrollY > 0 && landmarks().findLast(({ top }) => top < innerHeight / 2);
  await draw();
  if (!before) return;
  const after = landmarks().find(({ name }) => name === before.name);
  if (after) scrollBy(0, after.top - before.top);
}

/**
 * Draw the page anew whenever the store has changed, for as long as it `goesOn`.
 * @template {PageContent["data"]} Data
 * @param {string} address
 * @param {Data} data
 * @param {(data: Data, blocks: RowBlock[]) => unknown} draw
 * @param {(data: Data) => boolean} goesOn
 */
export async function keepUpToDate(address, data, draw, goesOn = () => true) {
  const trouble = h("div.trouble", { role: "alert" });
  document.body.append(trouble);
  let pause = PAUSE;
  while (goesOn(data)) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (document.hidden || isInUse()) continue;
    const started = performance.now();
    try {
      const newer = await ask(`${address}?${new URLSearchParams({ since: data.revision ?? "" })}`);
      fill(trouble);
      if (newer && !isInUse()) {
        document.title = `${newer.title} · evaldsl`;
        data = /** @type {Data} */ (newer.data); // an address always gives the same kind of page
        await keepingPlace(() => keepingFocus(() => draw(data, newer.blocks)));
      }
    } catch (error) {
      fill(trouble, notice(`this page is not being updated: ${messageOf(error)}`));
    }
    pause = Math.max(PAUSE, IDLE_SHARE * (performance.now() - started));
  }
}
