"""A model's side of an episode: it is asked, and its tools are run, until it answers."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from evaldsl.backend import Reply, Request
from evaldsl.compiler.spec import Chat, Model
from evaldsl.core.messages import Message
from evaldsl.core.values import Missing, Unscored, Value, preview
from evaldsl.data import parse_json
from evaldsl.functions.conversations import call_message, tool_calls_of
from evaldsl.runtime.agents.episode import Episode
from evaldsl.runtime.agents.tool_calls import ToolSession
from evaldsl.runtime.agents.toolbox import Toolbox
from evaldsl.runtime.callees.models import answer_of
from evaldsl.runtime.callees.thinking import split_thinking
from evaldsl.runtime.progress import Purpose


@dataclass
class ToolLoop:
    conversation: Chat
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
        return [*(self.toolbox.described if self.toolbox else ()), *self.offered]

    async def answer(self, turn: Message | None) -> Unscored | None:
        episode = self.episode
        self.sent += [turn] if turn else []
        while episode.steps != self.conversation.max_steps:
            if isinstance(whole := await self._ask(), Unscored):
                return whole
            reply = split_thinking(whole)
            self.thoughts += [reply.thinking] if reply.thinking else []
            self.refused = reply.refused
            self.finish_reason = "length" if reply.finish == "length" else "tool_calls" if reply.tool_calls else "stop"
            calls = [self._numbered(call, number) for number, call in enumerate(reply.tool_calls)]
            to_run = [call for call in calls if self._is_run(call["name"])]
            said = answer_of(reply, "target") if to_run else _said(reply, self.conversation, self.purpose.role)
            if isinstance(said, Unscored):
                return said
            self._add_reply(reply, whole.text, calls, to_run)
            for call in to_run:  # one after another, since each may change the state
                if failure := await self._run(call):
                    return failure
            if not to_run or len(to_run) < len(calls):
                episode.replies.append(said)
                episode.ended = "tool_call" if calls else "answer"
                return None
        episode.replies.append("")
        episode.ended = "max_steps"
        return None

    async def _ask(self) -> Reply | Unscored:
        request = Request("chat", list(self.sent), tools=self.tools, schema=self.conversation.schema)
        answer, _ = await self.session.calls.ask(self.model, request, self.purpose, self.session.step)
        if isinstance(answer, Unscored):
            return answer
        reply: Reply = answer.value
        episode, counts = self.episode, (reply.input_tokens, reply.output_tokens)
        episode.steps += 1
        episode.seconds.append(answer.seconds)
        episode.tokens.append(None if None in counts else sum(filter(None, counts)))
        episode.costs.append(self.session.calls.caller.models[self.model].list_price(reply))
        return Unscored("the provider filtered the reply", "filtered") if reply.finish == "filtered" else reply

    def _numbered(self, call: Any, number: int) -> dict[str, Any]:
        """Some servers give their calls no id."""
        return {**call, "id": call.get("id") or f"call_{self.episode.steps}_{number}"}

    def _is_run(self, name: str) -> bool:
        """An unknown name gets an answer too, as an error."""
        is_offered = any(tool["function"]["name"] == name for tool in self.offered)
        return self.toolbox is not None and (self.toolbox.has(name) or not is_offered)

    def _add_reply(
        self, reply: Reply, whole: str | None, calls: list[dict[str, Any]], to_run: list[dict[str, Any]]
    ) -> None:
        """`whole` is the text with its thinking, which a model needs back only with the results of its calls."""
        message: Message = {"role": "assistant", "content": reply.text}
        listed = [call_message(call["id"], call["name"], call["arguments"]) for call in calls]
        self.episode.messages.append(message | ({"tool_calls": listed} if calls else {}))
        # Providers refuse a call without its result, so a later turn is told in words of one that was not run.
        told = "\n".join(f"[called {it['name']} with {it['arguments']}]" for it in calls if it not in to_run)
        if not to_run:
            self.sent.append({"role": "assistant", "content": reply.text or told or "(no reply)"})
            return
        entries = [
            call_message(it["id"], it["name"], _as_object(it["arguments"])) | it.get("carried", {}) for it in to_run
        ]
        self.sent.append(message | {"content": whole or told or None, "tool_calls": entries, **(reply.carried or {})})

    async def _run(self, call: dict[str, Any]) -> Unscored | None:
        assert self.toolbox
        (parsed,) = tool_calls_of([{"role": "assistant", "tool_calls": [{"function": call}]}])
        if isinstance(result := await self.toolbox.run(call["name"], parsed["arguments"], self.session), Unscored):
            return result
        message = {"role": "tool", "tool_call_id": call["id"], "content": result.text}
        self.sent.append(message)
        self.episode.messages.append(message | {"name": call["name"]} | ({"error": True} if result.error else {}))
        return None


def _as_object(arguments: str) -> str:
    """Providers refuse a history with arguments that are no JSON object. The tool's error quotes what was written."""
    with suppress(ValueError):
        return arguments if isinstance(parse_json(arguments), dict) else "{}"
    return "{}"


def _said(reply: Reply, conversation: Chat, role: str) -> Value:
    text = answer_of(reply, role)
    if reply.refused:  # a target's answer, but not the work that a `prompt` was asked for
        return text if role == "target" else Unscored(f"the model refused: {preview(text)}", "refused")
    if reply.tool_calls and not text:
        return ""
    if text and conversation.schema is None:
        return text
    with suppress(ValueError):
        return parse_json(text.strip().removeprefix("```json").strip("`"))
    if reply.finish == "length":
        remedy = "raise `max_tokens`" + ", or lower `reasoning_effort`" * bool(reply.thinking)
        return Unscored(f"the reply was cut off by the token limit: {remedy}", "truncated")
    if text:
        return Unscored(f"the reply is not JSON: {preview(text)}", "not JSON")
    if role != "target":
        return Unscored("the reply is empty", "empty")
    # The target's other results, such as the tools that it called, are still scored.
    return "" if conversation.schema is None else Missing("the reply is empty")
