// The types that only the scripts use. Those of the data are in data.d.ts, which `make lint` writes from data.py.

type Child = Node | string | number | false | null | undefined | Child[];

type Listeners = {
  [Name in keyof GlobalEventHandlersEventMap as `on${Name}`]?: (event: GlobalEventHandlersEventMap[Name]) => unknown;
};

type Attributes = Listeners & Record<string, unknown>;

/** The element that a selector such as "a.quiet" makes. */
type ElementOf<Selector extends string> = Selector extends `${infer Tag}.${string}`
  ? ElementOf<Tag>
  : Selector extends keyof HTMLElementTagNameMap
    ? HTMLElementTagNameMap[Selector]
    : HTMLElement;

/** What the reader has chosen, as the address has it. */
type Choices = Partial<
  Record<
    | "at"
    | "eval"
    | "markdown"
    | "open"
    | "pick"
    | "q"
    | "row"
    | "score"
    | "set"
    | "show"
    | "shown"
    | "slice"
    | "sort"
    | "target"
    | "value",
    string
  >
>;

type ChoiceChanges = { [Name in keyof Choices]?: string | number | null | undefined };

/** An entry, with where its details are packed. */
type PlacedEntry = RowEntry & { block: RowBlock; place: number };

type OpenedEntry = PlacedEntry & { record: RowDetails };

/** `text` is what a search looks in. It is empty until `loadTexts` has run. */
type Row = { key: string; entries: PlacedEntry[]; text: string };

type Evaluation = EvalData & { rows: Row[]; textsLoaded?: Promise<void> };

type ChipScore = Pick<EntryScore, "text" | "move" | "unscored">;

type Plotted = Pick<IntervalData, "value"> & Partial<Pick<IntervalData, "low" | "high" | "method">>;

type Axis = { ticks: number[]; isMinor: (tick: number) => boolean; share: (value: number) => number };

/** The start and the end of a part of a text. */
type Stretch = [number, number];
