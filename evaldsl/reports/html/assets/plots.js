// Intervals on a shared axis. They are plain elements placed in percent, so they fit any width.

import { h } from "./dom.js";

/** An axis that covers the parts' intervals and any `also` values, with a few round numbers as ticks. */
export function axisOf(parts, also = []) {
  const values = [...parts.flatMap((part) => [part.low, part.value, part.high]), ...also].filter(Number.isFinite);
  const [least, most] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 1];
  const margin = most - least > Math.abs(most) * 1e-6 ? (most - least) * 0.05 : Math.abs(most) / 2 || 1;
  const [low, high] = [least - margin, most + margin];
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = [1, 2, 5, 10].map((it) => it * power).find((it) => it >= (high - low) / 5);
  const [first, last] = [Math.ceil(low / step), Math.floor(high / step)];
  const ticks = Array.from({ length: last - first + 1 }, (_, place) => (first + place) * step);
  return {
    ticks: parts.some((part) => part.value !== null) ? ticks : [],
    step,
    share: (value) => (value - low) / (high - low),
  };
}

export function tickText(value, signed = false) {
  const notation = Math.abs(value) >= 1e4 ? "compact" : "standard";
  return value.toLocaleString("en-US", {
    maximumSignificantDigits: 6,
    notation,
    signDisplay: signed ? "exceptZero" : "auto",
  });
}

export const percent = (share) => `${(100 * share).toFixed(2)}%`;

export function axisLabels(axis, signed = false) {
  const isMinor = (tick) => axis.ticks.length > 2 && Math.round(tick / axis.step) % 2 !== 0;
  const labels = axis.ticks.map((tick) =>
    h(isMinor(tick) ? "span.minor" : "span", { "--at": percent(axis.share(tick)) }, tickText(tick, signed)),
  );
  return h("div.axis", { "aria-hidden": "true" }, labels);
}

/** A dot on its interval. The numbers stand beside it as text, so it is hidden from screen readers. */
export function intervalPlot(part, axis, tone, zeroLine = false) {
  const at = (value) => percent(axis.share(value));
  const rules = axis.ticks.map((tick) => h(zeroLine && tick === 0 ? "i.rule.zero" : "i.rule", { "--at": at(tick) }));
  const marks = Number.isFinite(part?.value) && [
    h("i.range", { "--at": at(part.low ?? part.value), "--to": at(part.high ?? part.value) }),
    h("i.dot", { "--at": at(part.value) }),
  ];
  return h(
    `div.plot.${tone}`,
    { "aria-hidden": "true", title: part?.method && `Interval: ${part.method}` },
    rules,
    marks,
  );
}

export const arrowOf = (direction) => ({ higher: "▲ ", lower: "▼ " })[direction] ?? "";
