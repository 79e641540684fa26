// Labelling by keyboard: one output at a time, without the judge's verdict or the target's name.

import { followAddress } from "./address.js";
import { drawBar } from "./bar.js";
import { turnList, turnPart } from "./conversation.js";
import { counted, fill, grouped, h, notice } from "./dom.js";
import { ask, messageOf } from "./live.js";
import { markdownSwitch } from "./text.js";

/** @type {(main: HTMLElement, data: LabellingData) => void} */
export function drawLabelling(main, { run, waiting, size, query, token, files }) {
  const report = `/runs/${encodeURIComponent(run.id)}`;
  /** @type {boolean[]} */
  const saved = []; // for each output so far, whether it got a label
  /** @type {QuestionData | null} */
  let question = null;
  let isBusy = false;
  const heading = h("div");
  const body = h("div.question");
  const controls = h("div.answers");
  const trouble = h("div", { role: "alert" });
  const markdown = markdownSwitch();
  const field = h("input", { type: "text", inputmode: "decimal", autocomplete: "off", "aria-label": "Your label" });

  /** @type {(place: number) => string} */
  const addressOf = (place) => `${report}/label/${waiting[place]}?${query}`;

  /** @type {(place: number, answer: string | null) => Promise<unknown>} */
  const post = (place, answer) =>
    ask(addressOf(place), { method: "POST", headers: { "X-Evaldsl-Token": token }, body: JSON.stringify({ answer }) });

  /**
   * Make a change and show the next output. Keys are ignored meanwhile, so that none labels an unseen output.
   * @type {(change: () => unknown) => Promise<void>}
   */
  async function act(change) {
    if (isBusy) return;
    isBusy = true;
    main.setAttribute("aria-busy", "true");
    const place = saved.length;
    try {
      await change();
      if (saved.length !== place) question = null;
      if (saved.length < waiting.length) {
        const page = await ask(addressOf(saved.length));
        if (page?.data.page === "question") question = page.data;
      }
      fill(trouble);
      field.value = "";
      scrollTo(0, 0);
    } catch (error) {
      fill(trouble, notice(messageOf(error)));
    }
    draw();
    isBusy = false;
    main.setAttribute("aria-busy", "false");
  }

  /** @type {(answer: string) => void} */
  function give(answer) {
    if (!question) return;
    act(async () => {
      await post(saved.length, answer);
      saved.push(true);
    });
  }

  function skip() {
    if (question) act(() => saved.push(false));
  }

  function undo() {
    act(async () => {
      if (saved.at(-1)) await post(saved.length - 1, null);
      saved.pop();
    });
  }

  function draw() {
    const done = size - waiting.length + saved.filter(Boolean).length;
    const position = `${grouped(size - waiting.length + saved.length + 1)} of ${grouped(size)}`;
    fill(
      heading,
      h("h1", question ? [question.score, " ", h("small", `${position}, row ${question.key}`)] : "Labels"),
      h("progress", { value: done, max: size, "aria-label": "Labelled" }),
      h("p.quiet", { role: "status" }, `${grouped(done)} of ${grouped(size)} labelled, in ${files.join(", ")}`),
    );
    if (question) fill(body, questionParts(question));
    else fill(body, saved.length >= waiting.length && ending(size - done));
    fill(
      controls,
      question?.keys.map(({ key, label, meaning }) =>
        keyButton(key, label, { onclick: () => give(key), title: meaning, class: "primary" }),
      ),
      question?.typed && h("label", `Type ${question.typed}, then Enter `, field),
      h("span.apart"),
      keyButton("u", "Undo", { onclick: undo, disabled: !saved.length }),
      keyButton("s", "Skip", { onclick: skip, disabled: !question }),
      markdown.button,
    );
    markdown.update();
    if (question?.typed) field.focus({ preventScroll: true });
  }

  /** @type {(skipped: number) => HTMLElement} */
  function ending(skipped) {
    const larger = new URLSearchParams(query);
    larger.set("sample", String(2 * Number(larger.get("sample"))));
    return h(
      "div.card.ending",
      h("h2", skipped ? "That was the last output" : "The whole sample is labelled"),
      skipped > 0 && notice(`you skipped ${counted(skipped, "output")}, which biases the sample; reload to label them`),
      h("p", h("a", { href: `${report}#at=health` }, "See how well the judge agrees with these labels")),
      h("p", h("a", { href: `?${larger}` }, "Label a sample of twice the size, which contains this one")),
    );
  }

  addEventListener("keydown", (event) => {
    if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    const pressed = event.key.toLowerCase();
    if (question && !question.typed && question.keys.some(({ key }) => key === pressed)) give(pressed);
    else if (pressed === "enter" && event.target === field && field.value.trim()) give(field.value);
    else if (pressed === "u") undo();
    else if (pressed === "s") skip();
    else return;
    event.preventDefault();
  });

  fill(main, h("section.labelling", heading, body, h("div.dock", trouble, controls)));
  drawBar([h("a", { href: "/" }, "All runs"), h("a", { href: report }, `Report of ${run.name ?? run.id}`)]);
  followAddress(draw);
  act(() => {});
}

/** @type {(key: string, title: string, attributes: Attributes) => HTMLElement} */
const keyButton = (key, title, attributes) => h("button", attributes, h("kbd", key), " ", title);

/** @type {(question: QuestionData) => Child} */
function questionParts({ instructions, material }) {
  const cards = material.map(({ name, parts = [], turns }) =>
    h("div.card", h("h4", name), turns ? turnList(turns) : parts.map((part) => turnPart(part))),
  );
  const task = instructions.map((part) => turnPart(part));
  return [h("div.card.instructions", task), cards];
}
