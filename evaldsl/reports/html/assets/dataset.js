// The rows as the page contains them: entries gathered under their keys, and full records unpacked on demand.

const MOST_UNPACKED = 64; // blocks

/** @type {Map<RowBlock, Promise<PackedRows>>} */
const unpacked = new Map();

/** @type {() => Omit<PageContent, "title">} */
export function pageInDocument() {
  const [data] = [...document.querySelectorAll(".page-data")].map((element) => JSON.parse(element.textContent));
  const blocks = [...document.querySelectorAll(".rows-data")].map((element) => JSON.parse(element.textContent));
  return { data, blocks };
}

/**
 * Give each eval its rows, in the dataset's order. A row has an entry for each side and repeat.
 * @type {(evals: EvalData[], blocks: RowBlock[]) => Evaluation[]}
 */
export function withRows(evals, blocks) {
  /** @type {Map<string, Row>[]} */
  const byKey = evals.map(() => new Map());
  for (const block of blocks) {
    block.entries.forEach((entry, place) => {
      const rows = byKey[entry.eval];
      const row = rows.get(entry.key) ?? { key: entry.key, entries: [], text: "" };
      row.entries.push(Object.assign(entry, { block, place }));
      rows.set(entry.key, row);
    });
  }
  return evals.map((evaluation, place) => ({ ...evaluation, rows: [...byKey[place].values()] }));
}

/**
 * Find the set of rows behind a count, if the page has one of that name.
 * @type {(evaluation: Evaluation, name: string | undefined) => (Omit<RowSet, "rows"> & { rows: Row[] }) | null}
 */
export function setNamed({ sets, rows }, name) {
  if (name === undefined || !Object.hasOwn(sets.named, name)) return null;
  const set = sets.named[name];
  const members = [];
  let place = 0;
  for (const gap of sets.lists[set.rows]) {
    place += gap;
    members.push(rows[place]);
  }
  return { ...set, rows: members };
}

/** @type {(block: RowBlock) => Promise<PackedRows>} */
function unpack({ packed }) {
  const text = atob(packed);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Response(bytes).body?.pipeThrough(new DecompressionStream("gzip"))).json();
}

/**
 * Unpack a block, unless it is among those that were used last.
 * @type {(block: RowBlock) => Promise<PackedRows>}
 */
function contentOf(block) {
  const content = unpacked.get(block) ?? unpack(block);
  unpacked.delete(block);
  unpacked.set(block, content);
  if (unpacked.size > MOST_UNPACKED) {
    const [oldest] = unpacked.keys();
    unpacked.delete(oldest);
  }
  return content;
}

/**
 * @param {Partial<PieceNumbers>} value
 * @returns {value is PieceNumbers}
 */
const isPieces = (value) => Array.isArray(value.pieces);

/**
 * Put back each long text, which is packed as the numbers of its pieces.
 * @type {<T>(value: T, pieces: string[]) => T}
 */
function withTexts(value, pieces) {
  /** @type {(part: unknown) => unknown} */
  function restored(part) {
    if (part === null || typeof part !== "object") return part;
    if (Array.isArray(part)) return part.map(restored);
    if (isPieces(part)) return part.pieces.map((number) => pieces[number]).join("");
    return Object.fromEntries(Object.entries(part).map(([name, item]) => [name, restored(item)]));
  }
  return /** @type {typeof value} */ (restored(value));
}

/**
 * Give each of a row's entries its full record.
 * @type {(row: Row) => Promise<OpenedEntry[]>}
 */
export function openedEntries(row) {
  const opened = row.entries.map(async (entry) => {
    const { records, pieces } = await contentOf(entry.block);
    return { ...entry, record: withTexts(records[entry.place], pieces) };
  });
  return Promise.all(opened);
}

/** @type {(turn: TurnData) => string[]} */
function turnTexts({ parts, uses }) {
  const texts = [];
  for (const [kind, content] of parts) {
    if (kind !== "attachment") texts.push(content);
  }
  for (const use of uses) {
    texts.push(use.name, use.arguments);
    if (use.result) texts.push(...turnTexts(use.result));
  }
  return texts;
}

/** @type {(record: RowDetails) => (string | null | undefined)[]} */
function searchedIn({ inputs, output, lets, unscored, failure, scores, episode, diff }) {
  return [
    ...[...inputs, output, ...lets].map((shown) => shown?.text),
    failure?.reason,
    ...unscored.map(([, reason]) => reason),
    ...scores.flatMap((score) => [score.why, ...score.samples.map((sample) => sample.why)]),
    ...scores.flatMap(({ items = [] }) => items.flatMap((item) => [item.criterion, item.why])),
    ...(diff?.files.flat() ?? []),
    episode?.summary,
    ...(episode?.turns.flatMap(turnTexts) ?? []),
  ];
}

/** @type {(rows: Row[]) => Promise<void>} */
async function readTexts(rows) {
  const searched = rows.map((row) => ({ row, texts: new Set([row.key]) }));
  const entries = searched.flatMap(({ row, texts }) => row.entries.map((entry) => ({ entry, texts })));
  for (const [block, own] of Map.groupBy(entries, ({ entry }) => entry.block)) {
    const { records, pieces } = await contentOf(block);
    for (const { entry, texts } of own) {
      for (const text of searchedIn(records[entry.place])) {
        if (text) texts.add(withTexts(text, pieces));
      }
    }
  }
  for (const { row, texts } of searched) row.text = [...texts].join("\n").toLowerCase();
}

/**
 * Give each row its whole `text` to search in: all that it has but the exact prompts.
 * @type {(evaluation: Evaluation) => Promise<void>}
 */
export function loadTexts(evaluation) {
  evaluation.textsLoaded ??= readTexts(evaluation.rows);
  return evaluation.textsLoaded;
}
