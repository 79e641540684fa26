// The bar at the top of every page.

import { choose } from "./address.js";
import { fill, h, shellElement } from "./dom.js";
import { goTo } from "./place.js";

const root = document.documentElement;
const THEME = "evaldsl.theme";

/**
 * A browser may refuse a page any storage. A choice then lasts only as long as the page.
 * @type {<T>(use: (storage: Storage) => T) => T | null}
 */
export function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function restoreTheme() {
  const theme = withStorage((storage) => storage.getItem(THEME));
  if (theme) root.dataset.theme = theme;
}
restoreTheme();
addEventListener("pageshow", restoreTheme);

function switchTheme() {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  const theme = dark ? "light" : "dark";
  root.dataset.theme = theme;
  withStorage((storage) => storage.setItem(THEME, theme));
}

/**
 * `links` lead to other pages, and `places` are this one's sections, each after its title.
 * @type {(links?: Child[], places?: [string, HTMLElement][]) => void}
 */
export function drawBar(links = [], places = []) {
  const jumps = places.map(([title, { id }]) => {
    function onclick() {
      goTo(id);
      choose({ at: id }, true);
    }
    return h("button.plain", { onclick }, title);
  });
  const label = "Switch between light and dark";
  const theme = h("button.plain.theme", { onclick: switchTheme, "aria-label": label }, h("i"));
  const navigation = h("nav", { "aria-label": "Page" }, links, jumps);
  fill(shellElement("bar"), h("div", h("b.brand", "evaldsl"), navigation, theme));
}
