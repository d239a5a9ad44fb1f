// What the page's modules share. questions.rs says which columns each question has.

// biome-ignore lint/suspicious/noExplicitAny: The query decides the types of its columns.
type Row = Record<string, any>;

/** The state of the page, which its URL holds. */
interface View {
  tab: string;
  /** The profiles that are shown, as in_profiles() takes them. Empty for all. */
  of: string;
  old: string;
  new: string;
  /** In a comparison, the side that gives the widths. */
  side: string;
  weight: string;
  event: string;
  /** `comm:NAME`, `pid:N`, `tid:N` or empty. */
  thread: string;
  /** Nanoseconds on the recording's clock. */
  range: Span | null;
  search: string;
  own: boolean;
  inverted: boolean;
  /** The names that lead to the frame that fills the flame graph. */
  zoom: string[];
  function: string;
  lanes: string;
  /** The labels that narrow the list of profiles. */
  labels: string;
  sql: string;
}

type Span = [number, number];
type Question = Partial<View> & { question: string };

interface Answer {
  sql: string;
  rows: Row[];
  warnings: string[];
  /** Set where a file has only the answer for all threads and all the time. */
  isOfWholeRun?: boolean;
}

type Column = unknown[] | { texts: string[]; indexes: (number | null)[] };

interface SentAnswer {
  sql: string;
  columns: Record<string, Column>;
  warnings: string[];
}

interface Source {
  ask(question: Question, signal: AbortSignal): Promise<Answer>;
  /** Whether it can show these profiles. */
  has(of: string): boolean;
  /** The nearest range that it can add up. */
  snap(of: string, range: Span): Span;
}

interface Palette {
  code: string[];
  kernel: string[];
  inlined: string[];
  waiting: string[];
  grew: string[];
  shrank: string[];
  unchanged: string[];
}

interface Boot {
  title: string;
  sides: [string, string] | null;
  palette: Palette;
  /** In a file: gzip and base64 around the JSON of `Stored`. */
  stored: string | null;
}

/** Columns of weights, each with its stack's node, its index in `threads` and its slice of the run. */
interface StoredWeights {
  nodes: number[];
  threads: number[];
  slices: number[];
  weights: number[];
  /** The weight that light stacks were merged up to, or 0 if none was. */
  grain: number;
}

interface StoredScope {
  /** The first nanosecond, and the width of a slice. */
  slices: Span | null;
  threads: [string | null, number | null, number | null][];
  /** By `WEIGHT EVENT`: the whole run, and the run in slices. */
  weights: Record<string, [StoredWeights, StoredWeights]>;
}

interface Stored {
  answers: Record<string, SentAnswer>;
  scopes: Record<string, StoredScope>;
  names: string[];
  areRuntime: boolean[];
  /** By node: how far back its parent is, and its index in `names`. Node 0 is the root. */
  parents: number[];
  frames: number[];
  /** The names that stable_name() changes. */
  stableNames: Record<string, string>;
  notes: string[];
}

/** What is known of the profiles that are shown. */
interface Scope {
  facts: Row;
  events: Row[];
  /** The event that is shown. */
  event: Row;
  /** The run's first and last nanosecond, for one profile that has times. */
  span: Span | null;
  weight: string;
  unit: string | null;
  /** The filters that every question about stacks takes. */
  filters: Partial<View>;
}

interface Part {
  element: HTMLElement;
  update(view: View, scope: Scope): void;
}

interface Frame {
  name: string;
  self: number;
  total: number;
  parent: Frame | null;
  children: Frame[];
  row: Row;
}

interface TableColumn {
  title: string;
  hint?: string;
  isNumber?: boolean;
  cell(row: Row): Node | string;
  /** The column can be sorted by this, largest first. */
  order?(row: Row): number | string;
}
