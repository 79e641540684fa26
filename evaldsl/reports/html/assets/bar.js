// The bar at the top of every page.

import { fill, h } from "./dom.js";

const root = document.documentElement;

function switchTheme() {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
}

export function goTo(element) {
  element?.focus({ preventScroll: true });
  element?.scrollIntoView();
}

/** `places` are [title, element] pairs. */
export function drawBar(home, places = []) {
  const jumps = places.map(([title, element]) => h("button.plain", { onclick: () => goTo(element) }, title));
  const theme = h(
    "button.plain.theme",
    { onclick: switchTheme, "aria-label": "Switch between light and dark" },
    h("i"),
  );
  const links = [home && h("a", { href: "/" }, "All runs"), jumps];
  fill(
    document.getElementById("bar"),
    h("div", h("b.brand", "evaldsl"), h("nav", { "aria-label": "Page" }, links), theme),
  );
}
