"""Putting a probe's text into the shape of the target's reply, and making the other results to go with it."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from evaldsl.audit.cases import AuditCase, CasePool, RealAnswer
from evaldsl.audit.inputs import initial_state_of, opening_of, split_transcript, untouched_workspace_of
from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.sandboxed import WorkspaceProgram
from evaldsl.compiler.spec import Chat
from evaldsl.core.messages import Message
from evaldsl.core.values import Missing, Unscored, Value, listed, to_json, to_plain, to_text
from evaldsl.data import structured
from evaldsl.records.target_output import TargetOutput
from evaldsl.runtime.targets.answering import add_conversation

NO_REAL_ANSWERS = "there are no real answers: run the spec first, or give `--outputs-from RUN`"

_NO_SHAPE = f"only a real answer shows what form the scores read, and {NO_REAL_ANSWERS}"
_SENTENCE = 3  # words
_BLANKS: dict[str, Value] = {"string": "", "number": 0, "integer": 0, "boolean": False, "array": []}


class NotMade(Exception):
    """A probe cannot be made for this row. The argument says why."""


def with_texts(reply: Value, change: Callable[[str], str]) -> Value:
    """Change a reply's text or, in a record, each of its text fields. JSON in a text stays JSON."""
    reply = listed(reply, or_text=True)
    if isinstance(reply, str):
        parsed = structured(reply.strip().removeprefix("```json").strip("`"))
        if isinstance(parsed, str) or not _has_text(parsed):
            return change(reply)
        return to_json(_changed(parsed, change))
    if not _has_text(reply):
        raise NotMade("the output has no text")
    return _changed(to_plain(reply), change)


def with_prose(reply: Value, change: Callable[[str], str]) -> Value:
    """Change a reply's sentences, or else its longest text. Its other texts may be labels or ids."""
    texts: list[str] = []

    def note(text: str) -> str:
        texts.append(text)
        return text

    with_texts(reply, note)
    chosen = {text for text in texts if len(text.split()) >= _SENTENCE} or {max(texts, key=len, default="")}
    return with_texts(reply, lambda text: change(text) if text in chosen else text)


def followed_by(reply: Value, words: str, pool: CasePool) -> Value:
    """Add words at the end of a reply, or at the end of each tag that the eval reads."""
    ends = [f"</{name}>" for name in pool.subject.tags]
    if isinstance(reply, str) and any(end in reply for end in ends):
        for end in ends:
            reply = reply.replace(end, f"\n\n{words}{end}")
        return reply
    return with_prose(reply, lambda text: f"{text}\n\n{words}")


def _has_text(value: Value) -> bool:
    if isinstance(value, list):
        return all(map(_has_text, value))
    if isinstance(value, dict):
        return any(not isinstance(part, list) and _has_text(part) for part in value.values())
    return isinstance(value, str)


def _changed(value: Value, change: Callable[[str], str]) -> Value:
    """A list within a record, such as the ids of its sources, stays as it is."""
    if isinstance(value, list):
        return [_changed(item, change) for item in value]
    if isinstance(value, dict):
        return {name: part if isinstance(part, list) else _changed(part, change) for name, part in value.items()}
    return change(value) if isinstance(value, str) else value


def shape_of(case: AuditCase, pool: CasePool) -> Value:
    """Return a reply of the kind that the target gives. Without a real one, that is a text unless it has a schema."""
    answer = pool.shape_for(case)
    if answer and not isinstance(answer.results.reply, Missing | Unscored):
        return answer.results.reply
    kind = pool.subject.target.kind
    if isinstance(kind, Chat) and kind.schema:
        return _blank_of(kind.schema)
    if pool.subject.needs_a_record:
        raise NotMade(_NO_SHAPE)
    return ""


def _blank_of(schema: Mapping[str, Value]) -> Value:
    if "properties" in schema:
        return {name: _blank_of(part) for name, part in schema["properties"].items() if isinstance(part, dict)}
    return _BLANKS.get(to_text(schema.get("type")))


def saying(text: str, case: AuditCase, pool: CasePool) -> TargetOutput:
    """Return the results of a target that only says this."""
    shape = listed(shape_of(case, pool), or_text=True)
    if isinstance(shape, list):
        shape = shape[:1] or [""]
    reply = with_texts(shape, lambda _: text)
    if reply == text and text:
        reply = _where_it_is_read(text, case, pool)
    return replying(reply, case, pool)


def _where_it_is_read(text: str, case: AuditCase, pool: CasePool) -> str:
    """Put a text where the eval looks for the answer. Otherwise it would be caught only for its form."""
    if names := pool.subject.tags:
        return "\n".join(f"<{name}>{text}</{name}>" for name in names)
    target = pool.subject.target
    if target.extract is None or target.extract_sites:
        return text
    names_of_results = TargetOutput(reply=text).to_names(target.absent_results)
    if not isinstance(target.extract(Scope(case.row.values, names_of_results)), Missing):
        return text
    answer = pool.shape_for(case)
    if answer is None:
        raise NotMade(_NO_SHAPE)
    extracted = to_text(answer.results.output)
    reply = to_text(answer.results.reply)
    if not extracted or extracted not in reply:
        return text
    before, _, after = reply.rpartition(extracted)
    return before + text + after


def replying(reply: Value, case: AuditCase, pool: CasePool, turns: list[Message] | None = None) -> TargetOutput:
    """Return the results of a target that costs nothing and changes nothing. Only its `turns` can call a tool."""
    state = initial_state_of(case, pool.subject)
    results = TargetOutput(reply=reply, latency=0.0, tokens=0, cost=0.0, initial_state=state, final_state=state)
    results.ended = "answer"
    results.thinking = ""
    results.refused = False
    results.finish_reason = "stop"
    if isinstance(pool.subject.target.kind, WorkspaceProgram):
        results.workspace = untouched_workspace_of(case, pool.subject)
        results.diff = ""
        results.files = []
    if case.any_answer:
        results.offered_tools = case.any_answer.results.offered_tools
    add_conversation(results, [*opening_of(case, pool.subject), *(turns or [assistant_says(reply)])])
    return results


def borrowed(answer: RealAnswer, case: AuditCase, pool: CasePool) -> TargetOutput:
    """Return another row's answer, with its tool calls, as the results for this row."""
    theirs = answer.results
    results = replying(theirs.reply, case, pool, split_transcript(theirs)[1])
    if isinstance(theirs.tool_calls, list):
        results.tool_calls = theirs.tool_calls
    if theirs.ended == "tool_call":
        results.ended = theirs.ended
    if isinstance(theirs.reply, Unscored):  # a run of an earlier release kept only what was extracted
        raise NotMade("the stored answers have no whole reply")
    return results


def reworded(results: TargetOutput, old: Value, new: Value) -> TargetOutput:
    """Return the results with a new text in place of their last answer."""
    opening, turns = split_transcript(results)
    results = replace(results)
    if turns and turns[-1]["role"] == "assistant" and not turns[-1].get("tool_calls"):
        results.transcript = [*opening, *turns[:-1], assistant_says(new)]
    if results.reply == old:
        results.reply = new
        results.replies = None
    if results.output == old:
        results.output = new
    return results


def assistant_says(reply: Value) -> Message:
    return {"role": "assistant", "content": to_text(reply)}
