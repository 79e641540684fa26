"""What a model's calls cost: by its own `price`, or by the table that ships with litellm, which is not imported."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from evaldsl.backend import Reply, Request
from evaldsl.compiler.spec import Model
from evaldsl.core.content import replace_attachments
from evaldsl.core.errors import EvaldslError
from evaldsl.core.model_table import model_table, row_of
from evaldsl.core.values import as_number

_REPLY_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# Tokens that a provider adds of its own: its chat template, and its instructions for tools or a schema.
_FRAMING, _TOOL_FRAMING = 128, 800
# The table adds to these names for a long prompt and for a service tier: `…_above_272k_tokens_priority`.
_INPUT, _OUTPUT = "input_cost_per_token", "output_cost_per_token"
_CACHE_READ, _CACHE_WRITE = "cache_read_input_token_cost", "cache_creation_input_token_cost"
_HOUR_CACHE_WRITE = f"{_CACHE_WRITE}_above_1hr"
_RATES = (_INPUT, _OUTPUT, _CACHE_READ, _CACHE_WRITE)
_LONG_PROMPT = re.compile(rf"{_INPUT}_above_(\d+)k_tokens")
_STANDARD_RATE = re.compile(rf"({'|'.join(_RATES)})(_above_1hr)?(_above_\d+k_tokens)?")
_BATCH_SHARE = 0.5  # of the live price, at both OpenAI and Anthropic


@dataclass(frozen=True)
class ListedPrice:
    """Prices are dollars a million tokens. What the table does not say is None."""

    input: float | None
    output: float | None
    cached_input: float | None
    max_output_tokens: int | None
    # All its token prices, by the table's names.
    rates: Mapping[str, float] = field(default_factory=dict, compare=False)


def listed(model_id: str) -> ListedPrice | None:
    """What the table says of a model named in litellm's way, or None if it is not there."""
    return listed_in(model_table(), model_id)


def listed_in(table: Mapping[str, Any], model_id: str) -> ListedPrice | None:
    row = row_of(table, model_id)
    if row is None:
        return None
    limit = row.get("max_output_tokens")
    return ListedPrice(
        _per_million(row.get("input_cost_per_token")),
        _per_million(row.get("output_cost_per_token")),
        _per_million(row.get("cache_read_input_token_cost")),
        int(limit) if isinstance(limit, int | float) and limit > 0 else None,
        {name: rate for name in row if name.startswith(_RATES) and (rate := _per_million(row[name])) is not None},
    )


def _per_million(price: Any) -> float | None:
    return round(price * 1_000_000, 9) if isinstance(price, int | float) and price >= 0 else None


@dataclass(frozen=True)
class Pricing:
    """Dollars a million tokens, and the longest reply. None is unknown."""

    input: float | None
    output: float | None
    longest_reply: int | None
    rates: Mapping[str, float] = field(default_factory=dict)  # the table's, where the model has no `price`
    tier: str = ""  # the service tier that the model asks for

    @classmethod
    def of(cls, model: Model, free: bool) -> "Pricing":
        limit = reply_limit(model)
        listing = None if free or (model.price and limit) else listed(model.id)
        limit = limit or (listing.max_output_tokens if listing else None)
        if model.price or free:
            return cls(*(model.price or (0.0, 0.0)), limit)
        if listing is None:
            return cls(None, None, limit)
        return cls(listing.input, listing.output, limit, listing.rates, str(model.extra.get("service_tier", "")))

    @cached_property
    def batched(self) -> "Pricing":
        """The table's batch prices, else half. Where it has none for cache reads, they cost as much as other input."""
        rates = {
            name: self.rates.get(f"{name}_batches", rate * _BATCH_SHARE)
            for name, rate in self.rates.items()
            if _STANDARD_RATE.fullmatch(name) and (_CACHE_READ not in name or f"{_CACHE_READ}_batches" in self.rates)
        }
        input, output = (price and price * _BATCH_SHARE for price in (self.input, self.output))
        return Pricing(rates.get(_INPUT, input), rates.get(_OUTPUT, output), self.longest_reply, rates)

    def price(self, input_tokens: float | None, output_tokens: float | None) -> float | None:
        """Of tokens in any number of calls, with no cache and no long prompt."""
        if self.input == 0 and not self.output:
            return 0.0
        if (
            self.input is None
            or input_tokens is None
            or output_tokens is None
            or (output_tokens and self.output is None)
        ):
            return None
        return self._total({_INPUT: input_tokens, _OUTPUT: output_tokens}, 0, self.tier)

    def cost(self, reply: Reply) -> float | None:
        sent, received = reply.input_tokens, 0 if reply.embedding else reply.output_tokens
        if not (plain := self.price(sent, received)) or sent is None or received is None:
            return plain
        read, written = reply.cached_tokens or 0, reply.cache_write_tokens or 0
        for_an_hour = min(reply.hour_cache_write_tokens or 0, written)
        tokens = {_INPUT: max(sent - read - written, 0), _OUTPUT: received, _CACHE_READ: read}
        tokens |= {_CACHE_WRITE: written - for_an_hour, _HOUR_CACHE_WRITE: for_an_hour}
        return self._total(tokens, sent, reply.service_tier or self.tier)

    def worst_case(self, request: Request, attachment_tokens: int) -> float | None:
        """No token is shorter than a byte, whatever the tokenizer. All of them may be written to the cache."""
        framing = _FRAMING + (_TOOL_FRAMING if request.tools or request.schema else 0)
        longest = 0 if request.kind == "embedding" or not self.output else self.longest_reply
        sent, received = (
            request_size(request) + framing + attachment_tokens,
            longest and longest * replies_asked(request),
        )
        if not (plain := self.price(sent, received)):
            return plain
        for_an_hour = _HOUR_CACHE_WRITE in self.rates and "'ttl'" in repr((request.extra, request.messages))
        kinds = (_INPUT, _HOUR_CACHE_WRITE if for_an_hour else _CACHE_WRITE)
        tiers = (self.tier, "")  # the provider may fall back to its standard one
        return max(self._total({kind: sent, _OUTPUT: received or 0}, sent, tier) for kind in kinds for tier in tiers)

    def _total(self, tokens: Mapping[str, float], prompt: int, tier: str) -> float:
        passed = [size for size in self._long_prompts if prompt > size * 1000]
        length = f"_above_{max(passed)}k_tokens" if passed else ""
        return sum(count * self._rate(kind, length, tier) for kind, count in tokens.items() if count) / 1e6

    def _rate(self, kind: str, length: str, tier: str) -> float:
        """The most specific price that the table has."""
        for name in (f"{kind}{length}_{tier}", f"{kind}_{tier}", kind + length, kind):
            if name in self.rates:
                return self.rates[name]
        if kind in (_INPUT, _OUTPUT):
            return (self.input if kind == _INPUT else self.output) or 0
        return self._rate(_CACHE_WRITE if kind == _HOUR_CACHE_WRITE else _INPUT, length, tier)

    @cached_property
    def _long_prompts(self) -> list[int]:
        """The thousands of tokens above which a prompt has other prices."""
        return [int(found[1]) for found in map(_LONG_PROMPT.fullmatch, self.rates) if found]


def reply_limit(model: Model) -> int | None:
    """The most tokens that the spec allows a reply, however it spells that."""
    limits = [model.settings.get("max_tokens"), *map(model.extra.get, _REPLY_LIMITS)]
    return max((it for it in limits if isinstance(it, int)), default=None)


def replies_asked(request: Request) -> int:
    """Only the first is read, but each is billed."""
    asked = as_number(request.extra.get("n"), "`n`")
    return max(1, int(asked)) if isinstance(asked, int | float) else 1


def request_size(request: Request) -> int:
    """The bytes of all that is sent and that a model may read, apart from attachments."""
    parts = [value for message in request.messages for name, value in message.items() if name != "role"]
    parts = replace_attachments(parts, lambda _: "(attachment)")
    parts += [request.text, *request.tools, request.schema, request.extra, request.settings.get("stop")]
    texts = (part if isinstance(part, str) else json.dumps(part, ensure_ascii=False) for part in parts if part)
    return sum(len(text.encode(errors="replace")) for text in texts) + 8 * len(request.messages)


def check_priced(model: Model, pricing: Pricing, embeds_only: bool) -> None:
    if pricing.price(1, 0 if embeds_only else 1) is None:
        hint = f"give the model `{model.name}` a `price: {{ input: …, output: … }}`, in dollars per million tokens"
        raise EvaldslError(f"`--budget` needs the price of {model.id}, which is unknown", hint)
    if pricing.output and pricing.longest_reply is None and not embeds_only:
        message = f"`--budget` needs the maximum reply length of {model.id}, which is unknown"
        raise EvaldslError(message, f"give the model `{model.name}` a `max_tokens`")
