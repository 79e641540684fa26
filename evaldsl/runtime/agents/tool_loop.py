"""A model's side of an episode: it is asked, and its tools are run, until it answers."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from evaldsl.backend import Reply, Request
from evaldsl.compiler.spec import Chat, Model
from evaldsl.core.content import text_part
from evaldsl.core.messages import Message
from evaldsl.core.values import Missing, Unscored, Value, preview
from evaldsl.data import parse_json
from evaldsl.functions.conversations import call_message, tool_calls_of
from evaldsl.runtime.account import Purpose
from evaldsl.runtime.agents.episode import Episode
from evaldsl.runtime.agents.tool_calls import ToolResult, ToolSession
from evaldsl.runtime.agents.toolbox import Toolbox
from evaldsl.runtime.callees.models import answer_of, with_thinking_apart

_ATTACHED = "(The rest of this result is attached to the next user message.)"


@dataclass
class ToolLoop:
    chat: Chat
    model: Model
    purpose: Purpose
    episode: Episode
    session: ToolSession
    sent: list[Message]  # the episode's messages as the provider needs them
    toolbox: Toolbox | None = None
    offered: list[dict[str, Value]] = field(default_factory=list)  # the tools that are not run
    thoughts: list[str] = field(default_factory=list)  # the thinking of each step that has any
    refused: bool = False  # whether the latest reply is a refusal
    finish_reason: str = "stop"  # of the latest reply, in OpenAI's words

    @property
    def tools(self) -> list[dict[str, Value]]:
        if self.toolbox is None:
            return list(self.offered)
        return [*self.toolbox.described, *self.offered]

    async def answer(self, turn: Message | None) -> Unscored | None:
        """Add the model's answer to one turn to the episode. Return the failure that prevents one, if any."""
        episode = self.episode
        if turn:
            self.sent.append(turn)
        while episode.steps != self.chat.max_steps:
            whole = await self._ask()
            if isinstance(whole, Unscored):
                return whole
            reply = with_thinking_apart(whole)
            self._note(reply)
            calls = [self._numbered(call, number) for number, call in enumerate(reply.tool_calls)]
            to_run = [call for call in calls if self._is_run(call["name"])]
            if to_run and reply.finish == "length":  # a provider may close the arguments of a call that it cut short
                return _cut_off(reply)
            if to_run:
                answer = answer_of(reply, "target")
            else:
                answer = reply_value(reply, self.chat, self.purpose.role)
            if isinstance(answer, Unscored):
                return answer
            self._add_reply(reply, whole.text, calls, to_run)
            if failure := await self._run_all(to_run):
                return failure
            if not to_run or len(to_run) < len(calls):
                episode.replies.append(answer)
                episode.ended = "tool_call" if calls else "answer"
                return None
        episode.replies.append("")
        episode.ended = "max_steps"
        return None

    async def _ask(self) -> Reply | Unscored:
        calls = self.session.calls
        request = Request("chat", list(self.sent), tools=self.tools, schema=self.chat.schema)
        if self.chat.offered_names is None:
            request.row_tools = sorted(self._offered_names)
        answer, _ = await calls.ask(self.model, request, self.purpose, self.session.step)
        if isinstance(answer, Unscored):
            return answer
        reply: Reply = answer.value
        tokens = None
        if reply.input_tokens is not None and reply.output_tokens is not None:
            tokens = reply.input_tokens + reply.output_tokens
        self.episode.add_step(answer.seconds, tokens, calls.caller.models[self.model].list_price(reply))
        if reply.finish == "filtered":
            return Unscored("the provider filtered the reply", "filtered")
        return reply

    def _note(self, reply: Reply) -> None:
        if reply.thinking:
            self.thoughts.append(reply.thinking)
        self.refused = reply.refused
        if reply.finish == "length":
            self.finish_reason = "length"
        elif reply.tool_calls:
            self.finish_reason = "tool_calls"
        else:
            self.finish_reason = "stop"

    def _numbered(self, call: Any, number: int) -> dict[str, Any]:
        """Some servers give their calls no id."""
        return {**call, "id": call.get("id") or f"call_{self.episode.steps}_{number}"}

    def _is_run(self, name: str) -> bool:
        """An unknown name gets an answer too, as an error."""
        return self.toolbox is not None and (self.toolbox.has(name) or name not in self._offered_names)

    @cached_property
    def _offered_names(self) -> set[str]:
        return {tool["function"]["name"] for tool in self.offered}

    def _add_reply(
        self, reply: Reply, whole: str | None, calls: list[dict[str, Any]], to_run: list[dict[str, Any]]
    ) -> None:
        """`whole` is the text with its thinking, which a model needs back only with the results of its calls."""
        message: Message = {"role": "assistant", "content": reply.text}
        if calls:
            message["tool_calls"] = [call_message(call["id"], call["name"], call["arguments"]) for call in calls]
        self.episode.messages.append(message)

        # Providers refuse a call without its result, so a later turn is told in words of one that was not run.
        not_run = [call for call in calls if not self._is_run(call["name"])]
        in_words = "\n".join(f"[called {call['name']} with {call['arguments']}]" for call in not_run)
        if not to_run:
            sent: Message = {"role": "assistant", "content": reply.text or in_words or "(no reply)"}
            if reply.text and (reply.is_commentary or not calls):  # otherwise what it carries belongs to the calls
                sent |= reply.carried or {}
            self.sent.append(sent)
            return
        entries = []
        for call in to_run:
            entry = call_message(call["id"], call["name"], _as_object(call["arguments"]))
            entries.append(entry | call.get("carried", {}))
        content = whole or in_words or None
        self.sent.append({"role": "assistant", "content": content, "tool_calls": entries, **(reply.carried or {})})

    async def _run_all(self, calls: list[dict[str, Any]]) -> Unscored | None:
        """Run the calls one after another, since each may change the state."""
        attached: list[Value] = []
        for call in calls:
            assert self.toolbox
            (parsed,) = tool_calls_of([{"role": "assistant", "tool_calls": [{"function": call}]}])
            result = await self.toolbox.run(call["name"], parsed["arguments"], self.session)
            if isinstance(result, Unscored):
                return result
            self._add_result(call, result)
            if result.attachments:
                attached += [text_part(f"From the result of {call['name']} ({call['id']}):"), *result.attachments]
        if attached:  # most providers take only text in a tool's message
            self.sent.append({"role": "user", "content": attached})
        return None

    def _add_result(self, call: dict[str, Any], result: ToolResult) -> None:
        sent: Message = {"role": "tool", "tool_call_id": call["id"], "content": result.text}
        kept = sent | {"name": call["name"]}
        if result.attachments:
            sent["content"] = f"{result.text}\n{_ATTACHED}".lstrip()
            kept["content"] = [text_part(result.text), *result.attachments]
        if result.error:
            kept["error"] = True
        self.sent.append(sent)
        self.episode.messages.append(kept)


def _as_object(arguments: str) -> str:
    """Providers refuse a history with arguments that are no JSON object. The tool's error quotes what was written."""
    with suppress(ValueError):
        if isinstance(parse_json(arguments), dict):
            return arguments
    return "{}"


def _cut_off(reply: Reply) -> Unscored:
    remedy = "raise `max_tokens`"
    if reply.thinking:
        remedy += ", or lower `reasoning_effort`"
    return Unscored(f"the reply was cut off by the token limit: {remedy}", "truncated")


def reply_value(reply: Reply, chat: Chat, role: str) -> Value:
    """Return the value of a reply that has no tool to run: its text, or the JSON that a schema asks for."""
    text = answer_of(reply, role)
    if reply.refused:
        if role == "target":  # a target's answer, but not the work that a `prompt` was asked for
            return text
        return Unscored(f"the model refused: {preview(text)}", "refused")
    if reply.tool_calls and (reply.is_commentary or not text):
        return ""
    if text and chat.schema is None:
        return text
    with suppress(ValueError):
        return parse_json(text.strip().removeprefix("```json").strip("`"))
    if reply.finish == "length":
        return _cut_off(reply)
    if text:
        return Unscored(f"the reply is not JSON: {preview(text)}", "not JSON")
    if role != "target":
        return Unscored("the reply is empty", "empty")
    # The target's other results, such as the tools that it called, are still scored.
    return "" if chat.schema is None else Missing("the reply is empty")
