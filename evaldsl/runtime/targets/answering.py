"""A target's results for one row, whatever its kind: with a simulated user, and with what it reports of itself."""

from itertools import dropwhile
from typing import Any

from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.spec import Target, digest
from evaldsl.core.content import message_content
from evaldsl.core.messages import Message
from evaldsl.core.values import Missing, Unscored, Value, as_number, from_target, preview, to_text
from evaldsl.functions.conversations import NoConversation, final_answer, own_replies, read_conversation, tool_calls_of
from evaldsl.runtime.agents.episode import Episode, play
from evaldsl.runtime.agents.simulated_user import Customer
from evaldsl.runtime.callees.applications import Inputs
from evaldsl.runtime.stack import RowCaller
from evaldsl.runtime.targets.base import LEAVE_OUT, Outcome, TargetRunner, missing_input


async def answer_row(runner: TargetRunner[Any], inputs: Inputs, scope: Scope, calls: RowCaller) -> Outcome | Unscored:
    target = runner.target
    if target.user and not target.kind.holds_turns:
        return await _talk(runner, inputs, scope, calls)
    outcome = await runner.run(inputs, scope, calls)
    if isinstance(outcome, Unscored) or not target.reported:
        return outcome
    outcome |= _reported(target, outcome["reply"], scope.row)
    if target.kind.is_recorded and "output" not in inputs:
        return _with_last_answer(outcome)
    return outcome


async def _talk(runner: TargetRunner[Any], inputs: Inputs, scope: Scope, calls: RowCaller) -> Outcome | Unscored:
    """A simulated user's episode with an application, which is called once for each turn."""
    target, episode, last = runner.target, Episode([]), Outcome()
    # A service may remember its sessions, so each run has its own.
    session = f"{calls.caller.context.progress.run}-{digest(*calls.row, calls.repeat)}"
    calls.conversation = episode.messages
    traced: list[tuple[Message, Value]] = []  # each of the user's messages, and what the spans of its turn hold

    async def answer(asked: Message | None) -> Unscored | None:
        assert target.user and target.user.turn_inputs
        turn = Scope(scope.row, {"messages": list(episode.messages), "session": session})
        if isinstance(given := target.user.turn_inputs(turn), Unscored):
            return given
        if isinstance(outcome := missing_input(given) or await runner.run(given, turn, calls), Unscored):
            return outcome
        reply = from_target(outcome["reply"])
        said = target.extract(Scope(scope.row, {"reply": reply})) if target.extract else reply
        if said is None or isinstance(said, Missing | Unscored):
            why = "it is null" if said is None else said.reason
            return Unscored(f"`{target.name}` has no answer to turn {episode.steps + 1}: {why}", "empty")
        if target.kind.is_traced and asked:
            traced.append((asked, outcome["transcript"]))
            last.update(tokens=outcome["tokens"], cost=outcome["cost"])
        last.update(_reported(target, reply, scope.row))
        episode.messages.append({"role": "assistant", "content": to_text(said)})
        episode.replies.append(outcome["reply"])
        episode.steps += 1
        episode.seconds.append(outcome["latency"])
        episode.tokens.append(last.pop("tokens", None))
        episode.costs.append(last.pop("cost", None))
        return None

    if isinstance(customer := Customer.of(target, inputs, calls), Unscored):
        return customer
    if "user" in inputs and not to_text(message_content(inputs["user"])).strip():
        return Unscored(f"the user's message is blank; {LEAVE_OUT}", "missing")
    opening = [{"role": "user", "content": message_content(inputs["user"])}] if "user" in inputs else []
    if failure := await play(episode, opening, customer, answer):
        return failure
    results = episode.results() | (_joined_turns(traced) if traced else {}) | _whole_conversation(last, episode)
    if isinstance(results["transcript"], Unscored):
        calls.conversation = None  # a later run would take it to say that no tool was called
    return results


def _joined_turns(traced: list[tuple[Message, Value]]) -> Outcome:
    """An application may or may not send its model the earlier turns, so of each turn only what is new is taken."""
    messages: list[Message] = []
    for asked, transcript in traced:
        if isinstance(transcript, Unscored):
            return conversation_results(transcript)
        messages += [asked, *dropwhile(lambda message: not own_replies([message]), transcript)]
    return conversation_results(messages)


def _whole_conversation(last: Outcome, episode: Episode) -> Outcome:
    """The last turn's `conversation` stands for the episode, so it must hold all of it, or calls would go unseen."""
    if isinstance(messages := last.get("transcript"), list):
        turns = sum(message["role"] == "user" for message in messages)
        if turns < len(episode.replies):
            said = (
                f"`conversation` has {turns} of the user's {len(episode.replies)} messages: return all of them on "
                "every turn"
            )
            return dict.fromkeys(last, Unscored(said, "not reported"))
    return last


def _reported(target: Target, reply: Value, row: dict[str, Value]) -> Outcome:
    outcome = Outcome()
    for name, expression in target.reported.items():
        value = expression(Scope(row, {"reply": from_target(reply)}))
        if value is None or isinstance(value, Missing):
            value = Unscored(
                f"`{name}` of `{target.name}` has no value: {value.reason if value else 'it is null'}", "empty"
            )
        outcome |= conversation_results(value) if name == "conversation" else {name: _amount(value, name)}
    return outcome


def conversation_results(value: Value) -> Outcome:
    try:
        messages = value if isinstance(value, Unscored) else read_conversation(value)
    except NoConversation as error:
        messages = Unscored(f"`conversation` cannot be read: {error}", "wrong type")
    if isinstance(messages, Unscored):
        return dict.fromkeys(("transcript", "tool_calls", "steps"), messages)
    return {"transcript": messages, "tool_calls": tool_calls_of(messages), "steps": len(own_replies(messages))}


def _amount(value: Value, name: str) -> Value:
    amount = value if isinstance(value, Unscored) else as_number(value, f"`{name}`")
    if isinstance(amount, Unscored) or (
        isinstance(amount, int | float) and not isinstance(amount, bool) and amount >= 0
    ):
        return amount
    return Unscored(f"`{name}` is {preview(value)}, not an amount", "wrong type")


def _with_last_answer(outcome: Outcome) -> Outcome | Unscored:
    """The results of a target that is only a conversation."""
    if isinstance(messages := outcome["transcript"], Unscored):
        return Unscored(f"{messages.reason}; {LEAVE_OUT}", "empty") if messages.cause == "empty" else messages
    if not outcome["steps"]:
        return Unscored(f"the conversation has no assistant message; {LEAVE_OUT}", "empty")
    return outcome | {"reply": final_answer(messages) or ""}
