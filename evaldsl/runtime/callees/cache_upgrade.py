"""Upgrades a model's cached reply that has no version. Only the release with store version 1 wrote those.

An entry is upgraded when it is first asked for, and then stored again. A migration of the store could not do it: the
store has only the hash of a request, and both finding an entry and judging it take the request itself.
"""

from dataclasses import dataclass

from evaldsl.backend import Reply, Request
from evaldsl.core.prompt_length import was_cut
from evaldsl.runtime.callees.models import ModelClient
from evaldsl.runtime.calls.call import Call, Entry, Response
from evaldsl.store import Cache


@dataclass(frozen=True)
class ReplyUpgrader:
    client: ModelClient
    cache: Cache
    writes: bool

    def upgraded(self, call: Call, entry: Entry | None) -> Entry | None:
        """Return the call's entry in today's form, or None if the model must be asked."""
        if entry is not None and "version" in entry:
            return entry
        upgraded = self._converted(call, entry) or self._converted(call, self._under_older_key(call))
        if upgraded and self.writes:
            assert call.key
            self.cache.put(call.key, self.client.label, upgraded, private=call.is_fresh)
        return upgraded

    def _under_older_key(self, call: Call) -> Entry | None:
        """Look up the key that has `extra` in the order in which it was written, and not sorted."""
        extra = self.client.model.extra
        if not extra or repr(extra) == repr(self.client.sorted_extra):
            return None
        key = self.cache.key(self.client.identity_with(call, extra), private=call.is_fresh)
        entry: Entry | None = self.cache.get(key)
        return entry

    def _converted(self, call: Call, entry: Entry | None) -> Entry | None:
        if entry is None:
            return None
        reply = Reply(**entry["reply"])
        if reply.finish == "filtered":  # a refusal was stored in the same way
            return None
        if self._may_be_cut(call.request, reply):
            return None
        return self.client.to_cache(call, Response(reply, None, entry["latency"], entry["cost"]))  # None if empty

    def _may_be_cut(self, request: Request, reply: Reply) -> bool:
        """Whether Ollama may have cut the prompt or, on litellm's route that hid it, the reply."""
        model = self.client.model
        if model.backend not in ("direct", "litellm") or not model.id.startswith(("ollama/", "ollama_chat/")):
            return False
        limit = request.settings.get("max_tokens")
        hides_cut_reply = model.backend == "litellm" and model.id.startswith("ollama/")
        if hides_cut_reply and limit and (reply.output_tokens or 0) >= limit:
            return True
        if request.extra.get("truncate") is True:
            return False
        return was_cut(reply.input_tokens or 0, request.messages, request.text)
