// Building elements. Data reaches the page only through here, as text nodes, so it is never read as markup.

const CONTROLS = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

/**
 * Spell out each control character, as the other reports do.
 * @type {(text: string) => string}
 */
function harmless(text) {
  return text.replace(CONTROLS, (found) => {
    const code = found.charCodeAt(0);
    return code < 256 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u${code.toString(16)}`;
  });
}

/** @type {(value: unknown) => boolean} */
const isShown = (value) => value !== null && value !== undefined && value !== false;

/** @type {(fragment: DocumentFragment, child: Child) => void} */
function appendChild(fragment, child) {
  if (Array.isArray(child)) child.forEach((item) => appendChild(fragment, item));
  else if (child instanceof Node) fragment.append(child);
  else if (isShown(child)) fragment.append(harmless(String(child)));
}

/** @type {<E extends Element>(element: E, ...children: Child[]) => E} */
export function fill(element, ...children) {
  const fragment = document.createDocumentFragment(); // there may be more nodes than a call takes arguments
  appendChild(fragment, children);
  element.replaceChildren(fragment);
  return element;
}

/** @type {<E extends HTMLElement | SVGElement>(element: E, classes: string[], parts: (Attributes | Child)[]) => E} */
function build(element, classes, parts) {
  element.classList.add(...classes.filter(Boolean));
  const attributes = /** @type {Attributes} */ (parts[0]?.constructor === Object ? parts.shift() : {});
  for (const [name, value] of Object.entries(attributes)) {
    if (!isShown(value)) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), /** @type {EventListener} */ (value));
    else if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  return fill(element, /** @type {Child[]} */ (parts));
}

/**
 * h("a.quiet", { href }, "text", [children]). The attributes may be left out, and so may any child, as false.
 * @template {string} Selector
 * @param {Selector} selector
 * @param {[(Attributes | Child)?, ...Child[]]} parts
 */
export function h(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return /** @type {ElementOf<Selector>} */ (build(document.createElement(tag), classes, parts));
}

/** @type {(selector: string, ...parts: [(Attributes | Child)?, ...Child[]]) => SVGElement} */
export function svg(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, parts);
}

/**
 * Find one of the elements that page.html has.
 * @type {(id: "bar" | "main") => HTMLElement}
 */
export const shellElement = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {(number: number) => string} */
export const grouped = (number) => number.toLocaleString("en-US");

/** @type {(number: number, noun: string) => string} */
export const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;

/**
 * Draw words of ours, with `names` as code.
 * @type {(text: string) => Child[]}
 */
export const phrase = (text) => text.split(/`([^`]+)`/).map((part, place) => (place % 2 ? h("code", part) : part));

/** @type {(text: string) => Child[]} */
export function sentence(text) {
  const stop = /[.?]$/.test(text) ? "" : ".";
  return phrase(text.charAt(0).toUpperCase() + text.slice(1) + stop);
}

/** @type {(moment: string) => string} */
export function when(moment) {
  return moment ? new Date(moment).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" }) : "";
}

const ICONS = {
  passed: "M4.6 8.3l2.3 2.3 4.5-5",
  failed: "M5.4 5.4l5.2 5.2M10.6 5.4l-5.2 5.2",
  incomplete: "M8 4.4v4.3M8 11.5v.1",
  unchecked: "M5 8h6",
  running: "M8 4.4V8l2.4 1.6",
};

/**
 * Draw a status as a shape. Words go beside it.
 * @type {(status: keyof typeof ICONS) => SVGElement}
 */
export function icon(status) {
  const shapes = [svg("circle", { cx: 8, cy: 8, r: 8 }), svg("path", { d: ICONS[status] })];
  return svg(`svg.icon.${status}`, { viewBox: "0 0 16 16", "aria-hidden": "true" }, shapes);
}

/** @type {(id: string, title: string, lead: Child, ...children: Child[]) => HTMLElement} */
export function section(id, title, lead, ...children) {
  return h("section", { id, tabindex: -1 }, h("h2", title), lead && h("p.lead", lead), children);
}

/**
 * Make a part that scrolls sideways where it must. It takes the focus, so that the arrow keys scroll it.
 * @type {(content: Child) => HTMLElement}
 */
export const scrolling = (content) => h("div.scroll", { tabindex: 0 }, content);

/**
 * Whether the left and right arrow keys are needed to scroll what has the focus.
 * @type {() => boolean}
 */
export function focusScrollsSideways() {
  for (let element = document.activeElement; element; element = element.parentElement) {
    const canScroll = ["auto", "scroll"].includes(getComputedStyle(element).overflowX);
    if (canScroll && element.scrollWidth > element.clientWidth) return true;
  }
  return false;
}

/**
 * Draw a table that scrolls sideways where it must. The columns from `firstNumber` on hold numbers.
 * @type {(headers: Child[], rows: Child[][], firstNumber?: number) => HTMLElement}
 */
export function table(headers, rows, firstNumber = Infinity) {
  /** @type {(tag: string, contents: Child[]) => HTMLElement} */
  function row(tag, contents) {
    const cells = contents.map((content, place) => h(place < firstNumber ? tag : `${tag}.number`, [content]));
    return h("tr", cells);
  }
  const body = rows.map((contents) => row("td", contents));
  return scrolling(h("table", h("thead", row("th", headers)), h("tbody", body)));
}

/**
 * Make a part that is drawn when it is first opened.
 * @type {(title: Child, draw: () => Child, open?: boolean) => HTMLDetailsElement}
 */
export function fold(title, draw, open = false) {
  const inside = h("div.folded", open && draw());
  function ontoggle() {
    if (!inside.hasChildNodes()) fill(inside, draw());
  }
  return h("details", { open, ontoggle }, h("summary", [title]), inside);
}

/** @type {(text: string) => HTMLElement} */
export const notice = (text) => h("p.notice", icon("incomplete"), h("span", sentence(text)));
