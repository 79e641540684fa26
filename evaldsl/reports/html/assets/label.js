// Labelling by keyboard: one output at a time, without the judge's verdict or the target's name.

import { followAddress } from "./address.js";
import { drawBar, withStorage } from "./bar.js";
import { turnList, turnPart } from "./conversation.js";
import { counted, fill, grouped, h, notice, table } from "./dom.js";
import { Refusal, ask, messageOf } from "./live.js";
import { followMarkdown, markdownSwitch } from "./text.js";

const RATER = "evaldsl.rater";
const LONGEST_WAIT = 30_000; // milliseconds; keys are ignored while a request is awaited

/** @type {(main: HTMLElement, data: LabellingData) => void} */
export function drawLabelling(main, data) {
  const report = `/runs/${encodeURIComponent(data.run.id)}`;
  drawBar([h("a", { href: "/" }, "All runs"), h("a", { href: report }, `Report of ${data.run.name ?? data.run.id}`)]);
  const rater = withStorage((storage) => storage.getItem(RATER));
  if (rater) drawSession(main, data, report, rater);
  else askForName(main, data.defaultRater, (name) => drawSession(main, data, report, name));
}

/** @type {(main: HTMLElement, suggested: string, begin: (name: string) => void) => void} */
function askForName(main, suggested, begin) {
  const field = h("input", { type: "text", value: suggested, required: true, pattern: ".*\\S.*" });
  /** @type {(event: Event) => void} */
  function onsubmit(event) {
    event.preventDefault();
    const name = field.value.trim();
    withStorage((storage) => storage.setItem(RATER, name));
    begin(name);
  }
  const lead = h("p.quiet", "Your name is saved with each label, and this browser remembers it.");
  const form = h("form.rater", { onsubmit }, h("label", "Your name ", field), h("button.primary", "Start"));
  fill(main, h("section.labelling", h("h1", "Who is labelling?"), lead, form));
  field.select();
  field.focus();
}

function forgetName() {
  withStorage((storage) => storage.removeItem(RATER));
  location.reload();
}

/** @type {(main: HTMLElement, data: LabellingData, report: string, rater: string) => void} */
function drawSession(main, { query, token, files }, report, rater) {
  const address = `${report}/label/${crypto.randomUUID()}?${query}`;
  /** @type {SessionData | null} */
  let session = null;
  let isBusy = false;
  let isInDoubt = false; // after a failed request, the viewer may be at another output than this page
  const heading = h("div");
  const body = h("div.question");
  const controls = h("div.answers");
  const trouble = h("div", { role: "alert" });
  const markdown = markdownSwitch();
  const field = h("input", { type: "text", inputmode: "decimal", autocomplete: "off", "aria-label": "Your label" });
  const note = h("input.note", { type: "text", placeholder: "# Note, before the label", "aria-label": "Your note" });
  const retry = h("button", { onclick: () => act(null) }, "Try again");

  /** @type {(request: object, options?: RequestInit) => Promise<unknown>} */
  function post(request, options = {}) {
    const headers = { "X-Evaldsl-Token": token };
    return ask(address, { method: "POST", headers, body: JSON.stringify(request), ...options });
  }

  const outputShown = () => session?.question?.output;

  async function readSession() {
    const page = await ask(address, { signal: AbortSignal.timeout(LONGEST_WAIT) });
    if (page?.data.page === "session") session = page.data;
    isInDoubt = false;
  }

  async function startSession() {
    await post({ action: "start", rater });
    await readSession();
  }

  /** Find out where the viewer is. If it has lost the session, as after a restart, begin another. */
  async function catchUp() {
    try {
      await readSession();
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      const page = await ask(`${report}/label?${query}`);
      if (page?.data.page === "label") token = page.data.token;
      await startSession();
    }
  }

  /**
   * A request is meant for the output on the screen, so it is not sent if the viewer is at another.
   * @type {(request: object | null) => Promise<void>}
   */
  async function send(request) {
    const output = outputShown();
    if (isInDoubt) await catchUp();
    else if (!session) await startSession();
    if (!request) return;
    if (outputShown() !== output) throw new Error("this page was out of date, so your last key was not used");
    isInDoubt = true;
    try {
      await post({ output, ...request }, { signal: AbortSignal.timeout(LONGEST_WAIT) });
    } catch (error) {
      const oldToken = token;
      await catchUp();
      if (token !== oldToken) throw new Error("the viewer was restarted, so your last key was not used");
      const wasDone = !(error instanceof Refusal) && outputShown() !== output; // only the reply was lost
      if (!wasDone) throw error;
      return;
    }
    await readSession();
  }

  /**
   * Make a change, if any, and show the next output. Keys are ignored meanwhile, so that none labels an unseen output.
   * @type {(request: object | null) => Promise<void>}
   */
  async function act(request) {
    if (isBusy) return;
    isBusy = true;
    main.setAttribute("aria-busy", "true");
    const before = outputShown();
    try {
      await send(request);
      fill(trouble);
    } catch (error) {
      if (!session) isInDoubt = true;
      fill(trouble, notice(messageOf(error)), isInDoubt && retry);
      if (!session) retry.focus();
    }
    if (outputShown() !== before) {
      field.value = note.value = "";
      scrollTo(0, 0);
    }
    draw();
    isBusy = false;
    main.setAttribute("aria-busy", "false");
  }

  /** @type {(answer: string) => void} */
  const give = (answer) => void act({ action: "give", answer, note: note.value });
  const skip = () => void act({ action: "skip" });
  const undo = () => void act({ action: "undo" });

  function draw() {
    const who = h("p.rater", h("span", "Labelling as ", h("b", rater)), h("button", { onclick: forgetName }, "Change"));
    if (!session) return void fill(heading, h("h1", "Labels"), who);
    const { question, passed, total, skipped } = session;
    const position = `${grouped(passed + 1)} of ${grouped(total)}`;
    const done = `${grouped(passed - skipped)} of ${grouped(total)} labelled, in ${files.join(", ")}`;
    fill(
      heading,
      h("h1", question ? [question.score, " ", h("small", `${position}, row ${question.key}`)] : "Labels"),
      h("progress", { value: passed - skipped, max: total, "aria-label": "Labelled" }),
      h("p.quiet", { role: "status" }, done),
      who,
      question && h("p.quiet", session.description),
    );
    if (question) fill(body, questionParts(question), tiedLabels(session));
    else fill(body, ending(session, report, query));
    fill(
      controls,
      question?.keys.map(({ key, label, meaning }) =>
        keyButton(key, label, () => give(key), { title: meaning, class: "primary" }),
      ),
      question?.typed && h("label", `Type ${question.typed}, then Enter `, field),
      question && note,
      keyButton("u", "Undo", undo, { disabled: !session.canUndo }),
      keyButton("s", "Skip", skip, { disabled: !question }),
      markdown,
    );
    if (question?.typed) field.focus({ preventScroll: true });
  }

  /** @type {(pressed: string) => void} */
  function inNote(pressed) {
    if (pressed !== "enter" && pressed !== "escape") return;
    if (session?.question?.typed) field.focus();
    else note.blur();
  }

  addEventListener("keydown", (event) => {
    const pressed = event.key.toLowerCase();
    if (event.target === note) return inNote(pressed);
    const question = session?.question;
    // Some keyboards need Alt or AltGr for the sign.
    if (pressed === "#" && question) note.focus();
    else if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    else if (question && !question.typed && question.keys.some(({ key }) => key === pressed)) give(pressed);
    else if (pressed === "enter" && event.target === field && field.value.trim()) give(field.value);
    else if (pressed === "u") undo();
    else if (pressed === "s" && question) skip();
    else return;
    event.preventDefault();
  });
  addEventListener("pagehide", () => post({ action: "close" }, { keepalive: true }).catch(() => {}));
  addEventListener("pageshow", (event) => {
    if (!event.persisted) return;
    session = null;
    act(null);
  });

  fill(main, h("section.labelling", heading, body, h("div.dock", trouble, controls)));
  draw();
  followAddress(followMarkdown);
  act(null);
}

/** @type {(session: SessionData, report: string, query: string) => HTMLElement} */
function ending({ skipped, ties }, report, query) {
  const choices = new URLSearchParams(query);
  const settles = choices.has("disputed");
  choices.delete("disputed");
  const disputed = `?${choices}&disputed=1`;
  choices.set("sample", String(2 * Number(choices.get("sample"))));
  let title = settles ? "There are no more ties" : "The whole sample is labelled";
  if (skipped) title = "That was the last output";
  const bias = `you skipped ${counted(skipped, "output")}, which biases the sample; reload to label them`;
  return h(
    "div.card.ending",
    h("h2", title),
    skipped > 0 && !settles && notice(bias),
    ties > 0 && h("p", h("a", { href: disputed }, `Settle ${counted(ties, "tie")} between the raters`)),
    h("p", h("a", { href: `${report}#at=health` }, "See how well the judge agrees with these labels")),
    h("p", h("a", { href: `?${choices}` }, "Label a sample of twice the size, which contains this one")),
  );
}

/** @type {(session: SessionData) => Child} */
function tiedLabels({ tiedLabels: labels }) {
  const rows = labels.map(({ rater, label, note }) => [rater, label, note]);
  return rows.length > 0 && h("div.card.tied", h("h4", "the raters' labels"), table(["Rater", "Label", "Note"], rows));
}

/**
 * The second click of a double click would land on the next output's button, so it is ignored.
 * @type {(key: string, title: string, action: () => void, attributes: Attributes) => HTMLElement}
 */
function keyButton(key, title, action, attributes) {
  /** @type {(event: MouseEvent) => void} */
  function onclick(event) {
    if (event.detail <= 1) action();
  }
  return h("button", { ...attributes, onclick }, h("kbd", key), " ", title);
}

/** @type {(question: QuestionData) => Child} */
function questionParts({ instructions, material }) {
  const cards = material.map(({ name, parts = [], turns }) =>
    h("div.card", h("h4", name), turns ? turnList(turns) : parts.map((part) => turnPart(part))),
  );
  const task = instructions.map((part) => turnPart(part));
  return [h("div.card.instructions", task), cards];
}
