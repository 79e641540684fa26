"""The config's prompts, and each one as the text or the messages that a target sends."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from evaldsl.core.errors import EvaldslError
from evaldsl.promptfoo.document import Record, as_list, compact_json, parse, place_of, plain, texts_in
from evaldsl.promptfoo.draft import Case, Draft, words_of
from evaldsl.promptfoo.files import DATA_SUFFIXES, SCHEME, is_code
from evaldsl.promptfoo.findings import Place, excerpt
from evaldsl.promptfoo.nunjucks import TAG, render
from evaldsl.promptfoo.tables import read_table
from evaldsl.promptfoo.templates import converted_template, map_texts, template_scope, with_constants

_SUFFIXES = (".txt", ".md", ".j2", ".csv", ".jsonl", ".sh", *DATA_SUFFIXES)
_LOOKS_LIKE_JSON = re.compile(r'\{.*\}|\[\s*(["{\[\d-]|true|false|null).*\]', re.DOTALL)
_MESSAGE_WORDS = re.compile(r'"(role|content|user|system|type|text)"')  # which would make a poor name
_MESSAGES_START = re.compile(r"""\[\s*\{\s*["']?(role|content|parts)\b|^\s*- role:""")
_DUMPED = re.compile(r"\{\{\s*([\w.]+)\s*\|\s*dump\s*(?:\|\s*safe\s*)?\}\}")


@dataclass(frozen=True, eq=False)
class ImportedPrompt:
    template: str
    name: str  # what its names in the spec are made from
    references: tuple[str, ...]  # its label and its id, by which tests and providers choose it
    config: Record
    place: Place

    def text(self, case: Case, draft: Draft) -> str:
        """What promptfoo gives a provider. JSON is filled in after it is parsed, and any other text as it stands."""
        template = self._with_affixes(case, draft)
        parsed = json_in(template)
        if parsed is None:
            text = render(template, template_scope(case.in_text, draft))
        else:
            filled = map_texts(parsed, lambda text: render(text, template_scope(case.variables, draft)))
            text = json.dumps(filled, ensure_ascii=False, indent=2)
        draft.count_size(text, place=self.place)
        return text

    def messages(self, case: Case, draft: Draft) -> list[dict[str, Any]]:
        """What promptfoo sends a model."""
        text = self.text(case, draft)
        subject = f"for the test at {case.test.place}, this prompt"
        if not text.strip():
            raise EvaldslError(f"{subject} is blank, and a blank message is not sent", "fill in its variables")
        try:
            messages = self._structure(text)
        except EvaldslError:
            raise EvaldslError(f"{subject} is not valid YAML", "put it into a `.yaml` file") from None
        if messages is None and not _LOOKS_LIKE_JSON.fullmatch(text.strip()):
            return [{"role": "user", "content": text}]
        if not (messages and isinstance(messages, list) and all(map(_is_message, messages))):
            if not self._is_meant_as_messages(text):
                draft.findings.note_json_text(case.test.place)
                return [{"role": "user", "content": text}]
            if messages is None:
                raise EvaldslError(f"{subject} starts and ends as JSON does, but is not valid JSON", "fix the JSON")
            raise EvaldslError(f"{subject} is JSON, but not a list of `role` and `content`", "write it in that form")
        sources = [part.get("source") for part in _parts(messages)]
        if any(source.startswith("data:") for source in texts_in(sources)):
            raise EvaldslError("an image in Anthropic's form is not carried over", "write the part as `attach(path)`")
        return messages

    def text_template(self, draft: Draft) -> str:
        """The template of the spec that may give `text`."""
        template = self._with_affixes(draft.cases[0], draft)
        parsed = json_in(template)
        if parsed is None:
            return converted_template(template)
        return json.dumps(map_texts(parsed, converted_template), ensure_ascii=False, indent=2)

    def message_templates(self, draft: Draft) -> Iterator[Any]:
        """The templates of the spec that may give `messages`, the likeliest first."""
        template = self._with_affixes(draft.cases[0], draft)
        with suppress(EvaldslError):
            messages = self._structure(_DUMPED.sub(r'"{{ \1 }}"', template))
            if isinstance(messages, list):
                yield map_texts(messages, converted_template)
        yield [{"role": "user", "content": converted_template(template)}]

    def _is_meant_as_messages(self, text: str) -> bool:
        """Whether a text that looks like JSON has its brackets from the template, or has a list of messages."""
        return bool(re.search(r"[{\[]", TAG.sub("", self.template)) or _MESSAGES_START.search(text))

    def _with_affixes(self, case: Case, draft: Draft) -> str:
        prefix = case.options.typed("prefix", str) or ""
        suffix = case.options.typed("suffix", str) or ""
        return str(with_constants(prefix + self.template + suffix, draft))

    def _structure(self, text: str) -> Any:
        """The value of a prompt that is JSON or a YAML list of messages, or None."""
        if not text.lstrip().startswith("- role:"):
            return json_in(text)
        return plain(parse(text, Path("prompt.yaml")))


def json_in(text: str) -> Any:
    """The value of a text that is JSON, or None."""
    try:
        json.loads(text)
        return plain(parse(text, Path("value.json")))  # for JavaScript's numbers, and the limit on nesting
    except (ValueError, RecursionError):
        return None


def _parts(messages: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for message in messages:
        if isinstance(message.get("content"), list):
            yield from (part for part in message["content"] if isinstance(part, dict))


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and "role" in value and bool(value.keys() & {"content", "tool_calls"})


def read_prompts(config: Record, draft: Draft) -> list[ImportedPrompt]:
    written = config.get("prompts") or "{{ prompt }}"
    place = config.field_place("prompts")
    if isinstance(written, Record):
        written = [Record(written.field_place(raw), [("raw", raw), ("label", label)]) for raw, label in written.items()]
    prompts: list[ImportedPrompt] = []
    for item in as_list(written):
        entry = item
        if not isinstance(item, Record):
            entry = Record(place_of(item, place), [("raw", item)])
        with draft.findings.attempt(entry.place):
            entry.report_others(draft.findings, "a prompt", ("id", "raw", "label", "display", "config"))
            prompts += _prompts_of(entry, draft)
    return prompts


def _prompts_of(entry: Record, draft: Draft) -> Iterator[ImportedPrompt]:
    """The prompt that an entry of `prompts` holds, or those in the files that it names."""
    raw = entry.get("raw") or entry.get("id")
    label = entry.typed("label", str) or entry.typed("display", str)
    if not isinstance(raw, str):
        raise EvaldslError(
            "a prompt must be text, or have `raw` or `id`", "put quotes around text that starts with `{`"
        )
    id_ = entry.typed("id", str)
    references = tuple(filter(None, (label or raw.removeprefix(SCHEME), id_)))
    given_name = label
    if not given_name and id_ != raw:
        given_name = id_
    name = given_name or words_of(_MESSAGE_WORDS.sub("", raw[:500]), 3)
    prompt = ImportedPrompt(str(raw), name, references, entry.record("config"), entry.place)
    if _is_code_or_service(raw):
        raise EvaldslError(f"the prompt {excerpt(raw)} comes from code or a service", "write it as a target's `user`")
    if not _names_files(raw, draft):
        yield prompt
        return
    for path in draft.files.matching(raw):
        found = _in_file(path, draft)
        for template, own_label in found:
            if own_label:
                yield replace(prompt, template=str(template), name=own_label, references=(own_label,))
            elif len(found) == 1:
                yield replace(prompt, template=str(template), name=given_name or path.stem)
            else:
                yield replace(prompt, template=str(template), name=words_of(template, 3))


def _is_code_or_service(raw: str) -> bool:
    if re.match(r"(exec:|(portkey|langfuse|helicone)://)", raw):
        return True
    return is_code(raw) and (_is_one_word(raw) or raw.startswith(SCHEME))


def _names_files(raw: str, draft: Draft) -> bool:
    if raw.startswith(SCHEME):
        return True
    if "\n" in raw or not raw.endswith(_SUFFIXES):
        return False
    return _is_one_word(raw) or _exists(raw, draft)


def _is_one_word(text: str) -> bool:
    return bool(re.fullmatch(r"[^\s{}]+", text))


def _exists(name: str, draft: Draft) -> bool:
    try:
        return draft.files.matching(name)[0].is_file()
    except EvaldslError:
        return False


def _in_file(path: Path, draft: Draft) -> list[tuple[str, str | None]]:
    """Each prompt of a file, with its label."""
    if path.suffix not in _SUFFIXES or path.suffix == ".sh":
        raise EvaldslError(
            f"the prompt file `{path.name}` is not a supported kind of text file", "write it as a target's `user`"
        )
    text = draft.files.text(path)
    if path.suffix == ".csv" and "," in text:
        rows = [row for row in read_table(path, draft.files) if row.get("prompt")]
        return [(row["prompt"].strip(), row.get("label", "").strip()) for row in rows]
    return [(template, None) for template in _templates_in(path, text, draft) if template]


def _templates_in(path: Path, text: str, draft: Draft) -> list[str]:
    """The prompts of a file that has no labels."""
    if path.suffix in (".csv", ".jsonl"):
        lines = [line.strip() for line in text.split("\n")]
        if lines[0].lower() == "prompt":  # a header
            return lines[1:]
        return lines
    if path.suffix == ".txt":
        return [part.strip() for part in re.split(r"(?m)^[ \t]*---[ \t]*$", text.replace("\r\n", "\n"))]
    if path.suffix not in DATA_SUFFIXES or (path.suffix == ".json" and json_in(text) is None):
        return [text]
    try:
        data = draft.files.data(path)
    except EvaldslError:  # it may be YAML only once it is filled in
        return [text]
    if data is None:
        return [text]
    return [compact_json(draft.files.loaded(data))]
