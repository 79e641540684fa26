// What the reader has chosen lives in the address, after the #, so that every view and row has a link.

export const chosen = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export function linkTo(choices) {
  const given = Object.entries(choices).filter(([, value]) => value !== null && value !== undefined && value !== "");
  return `#${new URLSearchParams(given)}`;
}

/** Change some choices. One that `replace`s, as typing does, adds no step to the browser's history. */
export function choose(changes, replace = false) {
  const link = linkTo({ ...chosen(), ...changes });
  if (replace) location.replace(link);
  else location.hash = link;
}

/** A link to an eval's rows under these filters alone. */
export const rowsLink = (evaluation, filters) => linkTo({ eval: evaluation.name, ...filters, at: "rows" });
