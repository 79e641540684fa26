// Requests to the viewer, and keeping a page up to date by them.

import { fill, h, notice } from "./dom.js";
import { currentPlace, returnTo } from "./place.js";

const PAUSE = 1000; // milliseconds
const IDLE_SHARE = 4; // a page that is slow to make waits this many times as long, so as not to slow the run

/** The viewer answered, and said why it would not do what was asked. */
export class Refusal extends Error {}

/**
 * Fetch the page at an address as data, or null if there is nothing to say. It throws what the viewer refused.
 * @type {(address: string, options?: RequestInit) => Promise<PageContent | null>}
 */
export async function ask(address, options = {}) {
  const headers = { Accept: "application/json", ...options.headers };
  /** @type {PageContent} */
  let page;
  try {
    const response = await fetch(address, { ...options, headers });
    if (response.status === 204) return null;
    page = await response.json();
  } catch {
    throw new Error("the viewer does not answer; if it has stopped, start it again with `evaldsl view`");
  }
  if (page.data.page === "problem") throw new Refusal([page.data.message, page.data.hint].filter(Boolean).join("; "));
  return page;
}

/** @type {(error: unknown) => string} */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** Say what the reader is doing that an update would undo, or null. */
function reasonToPause() {
  if (document.querySelector("dialog[open]")) return "a row is open";
  if (document.querySelector(":is(select:open)")) return "a menu is open";
  const selection = getSelection();
  // The range leaves out what is selected in a field, which an update keeps.
  if (selection?.rangeCount && String(selection.getRangeAt(0))) return "text is selected";
  return null;
}

function focusedSearch() {
  const focused = document.activeElement;
  return focused instanceof HTMLInputElement && focused.type === "search" ? focused : null;
}

/** @type {(draw: () => unknown) => Promise<void>} */
async function keepingPlace(draw) {
  const place = currentPlace();
  const search = focusedSearch();
  await draw();
  if (document.activeElement !== document.body) place.focus = undefined; // the focus was not lost
  returnTo(place);
  if (search && !search.isConnected) focusedSearch()?.setSelectionRange(search.selectionStart, search.selectionEnd);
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
  /** @type {string | null} */
  let troubleText = null;
  let isBehind = false; // the store has changed, but the page is paused

  /** @type {(text: string | null) => void} */
  function showTrouble(text) {
    const parent = document.querySelector("dialog[open]") ?? document.body; // an open row covers the page
    if (trouble.parentElement !== parent) parent.append(trouble);
    if (text !== troubleText) fill(trouble, text && notice(text));
    troubleText = text;
  }

  async function update() {
    if (!(isBehind && reasonToPause())) {
      const newer = await ask(`${address}?${new URLSearchParams({ since: data.revision ?? "" })}`);
      isBehind = Boolean(newer && reasonToPause());
      if (newer && !isBehind) {
        document.title = `${newer.title} · evaldsl`;
        data = /** @type {Data} */ (newer.data); // an address always gives the same kind of page
        await keepingPlace(() => draw(data, newer.blocks));
      }
    }
    showTrouble(isBehind ? `updates are paused while ${reasonToPause()}, so this page is out of date` : null);
  }

  let pause = PAUSE;
  while (goesOn(data)) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (document.hidden) continue;
    const started = performance.now();
    try {
      await update();
    } catch (error) {
      showTrouble(`this page is not being updated: ${messageOf(error)}`);
    }
    pause = Math.max(PAUSE, IDLE_SHARE * (performance.now() - started));
  }
}
