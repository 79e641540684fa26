// Intervals on a shared axis. They are plain elements placed in percent, so they fit any width.

import { h } from "./dom.js";

/**
 * @param {number | null | undefined} value
 * @returns {value is number}
 */
const isPlottable = (value) => Number.isFinite(value);

/**
 * Make an axis that covers the parts' intervals and any `also` values, with a few round numbers as ticks.
 * @type {(parts: Plotted[], also?: number[]) => Axis}
 */
export function axisOf(parts, also = []) {
  const values = [...parts.flatMap((part) => [part.low, part.value, part.high]), ...also].filter(isPlottable);
  if (!values.length) values.push(0, 1);
  const least = Math.min(...values);
  const most = Math.max(...values);
  let margin = (most - least) * 0.05;
  if (most - least <= Math.abs(most) * 1e-6) margin = Math.abs(most) / 2 || 1;
  const low = least - margin;
  const high = most + margin;
  const rough = (high - low) / 5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [power, 2 * power, 5 * power].find((size) => size >= rough) ?? 10 * power;
  const first = Math.ceil(low / step);
  const last = Math.floor(high / step);
  const ticks = Array.from({ length: last - first + 1 }, (_, place) => (first + place) * step);
  return {
    ticks: parts.some((part) => part.value !== null) ? ticks : [],
    isMinor: (tick) => ticks.length > 2 && Math.round(tick / step) % 2 !== 0,
    share: (value) => (value - low) / (high - low),
  };
}

/**
 * Make a log axis, with powers of ten as ticks. Zero has no logarithm, so it stands apart at the left.
 * @type {(values: number[]) => Axis}
 */
export function logAxisOf(values) {
  const exponents = values.filter((value) => value > 0).map(Math.log10);
  const low = Math.floor(Math.min(...exponents));
  const high = Math.ceil(Math.max(...exponents));
  const steps = low < -3 ? 2 : 4; // labels such as 0.00001 need more room
  const stride = Math.ceil((high - low) / steps);
  /** @type {number[]} */
  const powers = [];
  for (let exponent = low; exponent <= high; exponent += stride) powers.push(10 ** exponent);
  const hasZero = values.includes(0);
  const start = hasZero ? 0.35 : 0.05;
  return {
    ticks: hasZero ? [0, ...powers] : powers,
    isMinor: (tick) => powers.slice(1, -1).includes(tick),
    share: (value) => (value > 0 ? start + ((0.95 - start) * (Math.log10(value) - low)) / (high - low) : 0.05),
  };
}

/** @type {(value: number, signed?: boolean) => string} */
export function tickText(value, signed = false) {
  const notation = Math.abs(value) >= 1e4 ? "compact" : "standard";
  return value.toLocaleString("en-US", {
    maximumSignificantDigits: 6,
    notation,
    signDisplay: signed ? "exceptZero" : "auto",
  });
}

/** @type {(share: number) => string} */
export const percent = (share) => `${(100 * share).toFixed(2)}%`;

/** @type {(axis: Axis, signed?: boolean) => HTMLElement} */
export function axisLabels(axis, signed = false) {
  const labels = axis.ticks.map((tick) =>
    h(axis.isMinor(tick) ? "span.minor" : "span", { "--at": percent(axis.share(tick)) }, tickText(tick, signed)),
  );
  return h("div.axis", { "aria-hidden": "true" }, labels);
}

/**
 * Draw a dot on its interval. The numbers stand beside it as text, so it is hidden from screen readers.
 * @type {(part: Plotted | null, axis: Axis, tone: string, zeroLine?: boolean) => HTMLElement}
 */
export function intervalPlot(part, axis, tone, zeroLine = false) {
  /** @type {(value: number) => string} */
  const at = (value) => percent(axis.share(value));
  const marks = axis.ticks.map((tick) => h(zeroLine && tick === 0 ? "i.rule.zero" : "i.rule", { "--at": at(tick) }));
  if (part && isPlottable(part.value)) {
    marks.push(h("i.range", { "--at": at(part.low ?? part.value), "--to": at(part.high ?? part.value) }));
    marks.push(h("i.dot", { "--at": at(part.value) }));
  }
  return h(`div.plot.${tone}`, { "aria-hidden": "true", title: part?.method && `Interval: ${part.method}` }, marks);
}

/** @type {(direction: ChangeData["direction"]) => string} */
export function arrowOf(direction) {
  if (!direction) return "";
  return direction === "higher" ? "▲ " : "▼ ";
}
