"""What the audited target is given for a row: its input, the start of its conversation, and its state."""

from itertools import takewhile

from evaldsl.audit.cases import AuditCase
from evaldsl.audit.subject import AuditSubject
from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.sandboxed import WorkspaceProgram
from evaldsl.compiler.spec import Chat
from evaldsl.core.content import text_if_parts
from evaldsl.core.errors import EvaldslError
from evaldsl.core.messages import Message
from evaldsl.core.values import Unscored, Value, listed, to_text
from evaldsl.functions.conversations import own_replies, text_in
from evaldsl.records.target_output import TargetOutput
from evaldsl.records.workspace import Workspace
from evaldsl.runtime.sandbox.workspaces import untouched


def input_of(case: AuditCase, subject: AuditSubject) -> str | None:
    """Return what the target is asked, as text."""
    if subject.input_column:
        return _as_text(case.row.values.get(subject.input_column))
    asked = [text_in(message) for message in _real_opening(case, subject) if message["role"] == "user"]
    if asked:
        return _as_text(asked[-1])
    if isinstance(subject.target.kind, Chat):
        return _as_text(_last_turn(_inputs(case, subject)))
    cells = [cell for name, cell in case.row.values.items() if name in subject.given_columns]
    return _as_text("\n\n".join(filter(None, map(_as_text, cells))))


def opening_of(case: AuditCase, subject: AuditSubject) -> list[Message]:
    """Return the messages that come before the target's first reply."""
    if opening := _real_opening(case, subject):
        return opening
    asked = input_of(case, subject)
    return [{"role": "user", "content": asked}] if asked else []


def initial_state_of(case: AuditCase, subject: AuditSubject) -> Value:
    return _inputs(case, subject).get("state") if subject.target.has_state else None


def untouched_workspace_of(case: AuditCase, subject: AuditSubject) -> Workspace | Unscored:
    kind = subject.target.kind
    assert isinstance(kind, WorkspaceProgram)
    scope = Scope(case.row.values, {})
    try:
        return untouched({name: evaluate(scope) for name, (_, evaluate) in kind.folders.items()}, kind.sandbox.paths)
    except (EvaldslError, OSError) as error:
        return Unscored(str(error), "sandbox")


def split_transcript(results: TargetOutput) -> tuple[list[Message], list[Message]]:
    """Return the messages before the target's first reply, and the others."""
    messages = results.transcript if isinstance(results.transcript, list) else []
    opening = list(takewhile(lambda message: not own_replies([message]), messages))
    return opening, messages[len(opening) :]


def _real_opening(case: AuditCase, subject: AuditSubject) -> list[Message]:
    answer = case.answers.get(subject.target.name)
    return split_transcript(answer.results)[0] if answer else []


def _inputs(case: AuditCase, subject: AuditSubject) -> dict[str, Value]:
    inputs = subject.target.inputs(Scope(case.row.values, {}))
    return {} if isinstance(inputs, Unscored) else dict(inputs)


def _last_turn(inputs: dict[str, Value]) -> Value:
    """Return the user's last words among a model's inputs."""
    if turns := listed(inputs.get("turns"), or_text=True):
        return turns[-1] if isinstance(turns, list) else turns
    if "user" in inputs:
        return inputs["user"]
    messages = listed(inputs.get("messages") or inputs.get("history"), or_text=True)
    if isinstance(messages, list):
        for message in reversed(messages):
            if isinstance(message, dict) and message.get("role") == "user":
                return text_in(message)
    return inputs.get("goal")


def _as_text(value: Value) -> str | None:
    return to_text(text_if_parts(value)).strip() or None
