"""The config's prompts, and each one as the text or the messages that a target sends."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from evaldsl.core.errors import EvaldslError
from evaldsl.promptfoo.document import Record, compact_json, parse, place_of, plain, texts_in
from evaldsl.promptfoo.draft import Case, Draft, words_of
from evaldsl.promptfoo.files import DATA_SUFFIXES, SCHEME, is_code
from evaldsl.promptfoo.findings import Place, excerpt
from evaldsl.promptfoo.nunjucks import render
from evaldsl.promptfoo.tables import read_table
from evaldsl.promptfoo.templates import converted, map_texts, scope, with_constants

_SUFFIXES = (".txt", ".md", ".j2", ".csv", ".jsonl", ".sh", *DATA_SUFFIXES)
_LOOKS_LIKE_JSON = re.compile(r'\{.*\}|\[\s*(["{\[\d-]|true|false|null).*\]', re.DOTALL)
_DUMPED = re.compile(r"\{\{\s*([\w.]+)\s*\|\s*dump\s*(?:\|\s*safe\s*)?\}\}")


@dataclass(frozen=True, eq=False)
class ImportedPrompt:
    template: str
    name: str  # a wish
    references: tuple[str, ...]  # its label and its id, by which tests and providers choose it
    config: Record
    place: Place

    def text(self, case: Case, draft: Draft) -> str:
        """What promptfoo gives a provider. JSON is filled in after it is parsed, and any other text as it stands."""
        template = self._framed(case, draft)
        if (parsed := json_in(template)) is None:
            text = render(template, scope(case.in_text, draft))
        else:
            filled = map_texts(parsed, lambda text: render(text, scope(case.variables, draft)))
            text = json.dumps(filled, ensure_ascii=False, indent=2)
        draft.count(text, place=self.place)
        return text

    def messages(self, case: Case, draft: Draft) -> list[dict[str, Any]]:
        text = self.text(case, draft)
        messages = self._structure(text)
        if messages is None and _LOOKS_LIKE_JSON.fullmatch(text.strip()):
            raise EvaldslError(
                "for some tests this prompt starts and ends as JSON does, but is not valid JSON", "fix the JSON"
            )
        if messages is None and not text.strip():
            raise EvaldslError(
                "for some tests this prompt is blank, and a blank message is not sent", "fill in its variables"
            )
        if messages is None:
            return [{"role": "user", "content": text}]
        if not (messages and isinstance(messages, list) and all(map(_is_message, messages))):
            raise EvaldslError("this prompt is JSON, but not a list of `role` and `content`", "write it in that form")
        if any(text.startswith("data:") for text in texts_in([it.get("source") for it in _parts(messages)])):
            raise EvaldslError("an image in Anthropic's form is not carried over", "write the part as `attach(path)`")
        return messages

    def text_templates(self, draft: Draft) -> list[str]:
        template = self._framed(draft.cases[0], draft)
        if (parsed := json_in(template)) is not None:
            return [json.dumps(map_texts(parsed, converted), ensure_ascii=False, indent=2)]
        return [converted(template)]

    def message_templates(self, draft: Draft) -> Iterator[Any]:
        template = self._framed(draft.cases[0], draft)
        with suppress(EvaldslError):
            if isinstance(messages := self._structure(_DUMPED.sub(r'"{{ \1 }}"', template)), list):
                yield map_texts(messages, converted)
        yield [{"role": "user", "content": converted(template)}]

    def _framed(self, case: Case, draft: Draft) -> str:
        prefix, suffix = (case.options.of(name, str) or "" for name in ("prefix", "suffix"))
        return str(with_constants(prefix + self.template + suffix, draft))

    def _structure(self, text: str) -> Any:
        if not text.lstrip().startswith("- role:"):
            return json_in(text)
        try:
            return plain(parse(text, Path("prompt.yaml")))
        except EvaldslError:
            raise EvaldslError("for some tests this prompt is not valid YAML", "put it into a `.yaml` file") from None


def json_in(text: str) -> Any:
    """The value of a text that is JSON, or None."""
    try:
        json.loads(text)
        return plain(parse(text, Path("value.json")))  # for JavaScript's numbers, and the limit on nesting
    except (ValueError, RecursionError):
        return None


def _parts(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    lists = (message["content"] for message in messages if isinstance(message.get("content"), list))
    return [part for parts in lists for part in parts if isinstance(part, dict)]


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and "role" in value and bool(value.keys() & {"content", "tool_calls"})


def read_prompts(config: Record, draft: Draft) -> list[ImportedPrompt]:
    written, place = config.get("prompts") or "{{ prompt }}", config.at("prompts")
    if isinstance(written, Record):
        written = [Record(written.at(raw), [("raw", raw), ("label", label)]) for raw, label in written.items()]
    prompts: list[ImportedPrompt] = []
    for item in written if isinstance(written, list) else [written]:
        entry = item if isinstance(item, Record) else Record(place_of(item, place), [("raw", item)])
        with draft.findings.attempt(entry.place):
            entry.report_others(draft.findings, "a prompt", ("id", "raw", "label", "display", "config"))
            prompts += _prompts_of(entry, draft)
    return prompts


def _prompts_of(entry: Record, draft: Draft) -> Iterator[ImportedPrompt]:
    raw, label, id_ = (
        entry.get("raw") or entry.get("id"),
        entry.of("label", str) or entry.of("display", str),
        entry.get("id"),
    )
    if not isinstance(raw, str):
        raise EvaldslError(
            "a prompt must be text, or have `raw` or `id`", "put quotes around text that starts with `{`"
        )
    references = tuple(filter(None, (label or raw.removeprefix(SCHEME), entry.of("id", str))))
    wish = label or (id_ if id_ != raw else None)
    prompt = ImportedPrompt(
        str(raw),
        wish or words_of(re.sub(r'"(role|content|user|system|type|text)"', "", raw[:500]), 3),
        references,
        entry.record("config"),
        entry.place,
    )
    is_one_word = bool(re.fullmatch(r"[^\s{}]+", raw))
    if re.match(r"(exec:|(portkey|langfuse|helicone)://)", raw) or (
        is_code(raw) and (is_one_word or raw.startswith(SCHEME))
    ):
        raise EvaldslError(f"the prompt {excerpt(raw)} comes from code or a service", "write it as a target's `user`")
    if not (
        raw.startswith(SCHEME) or ("\n" not in raw and raw.endswith(_SUFFIXES) and (is_one_word or _exists(raw, draft)))
    ):
        yield prompt
        return
    for path in draft.files.matching(raw):
        for template, own_label in (found := _in_file(path, draft)):
            name = own_label or (wish or path.stem if len(found) == 1 else words_of(template, 3))
            yield replace(
                prompt, template=str(template), name=name, references=(own_label,) if own_label else references
            )


def _exists(name: str, draft: Draft) -> bool:
    with suppress(EvaldslError):
        return draft.files.matching(name)[0].is_file()
    return False


def _in_file(path: Path, draft: Draft) -> list[tuple[str, str | None]]:
    """Each prompt of a file, with its label."""
    if path.suffix not in _SUFFIXES or path.suffix == ".sh":
        raise EvaldslError(
            f"the prompt file `{path.name}` is not a supported kind of text file", "write it as a target's `user`"
        )
    text = draft.files.text(path)
    texts: list[str] = [text]
    if path.suffix == ".csv" and "," in text:
        return [
            (row["prompt"].strip(), row.get("label", "").strip())
            for row in read_table(path, draft.files)
            if row.get("prompt")
        ]
    if path.suffix in (".csv", ".jsonl"):
        texts = [line.strip() for at, line in enumerate(text.split("\n")) if at or line.strip().lower() != "prompt"]
    elif path.suffix == ".txt":
        texts = [part.strip() for part in re.split(r"(?m)^[ \t]*---[ \t]*$", text.replace("\r\n", "\n"))]
    elif path.suffix in DATA_SUFFIXES and (path.suffix != ".json" or json_in(text) is not None):
        data = None
        with suppress(EvaldslError):  # it may be YAML only once it is filled in
            data = draft.files.data(path)
        texts = texts if data is None else [compact_json(draft.files.loaded(data))]
    return [(it, None) for it in texts if it]
