"""Writing text and weighing choices with a causal or a sequence-to-sequence model.

A label's likelihood is the probability that the answer begins with the whole label, and not with a longer one. The
label may be as written, in lower case or capitalised.
"""

import copy
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import torch
import transformers

from evaldsl.backend import BackendError, Fault, Message, Reply

DEFAULT_MAX_TOKENS = 512

Tokens: TypeAlias = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Generation:
    max_tokens: int
    temperature: float
    top_p: float
    seed: int | None
    stop: tuple[str, ...]

    @classmethod
    def of(cls, settings: Mapping[str, Any], room: int) -> Self:
        stop = settings.get("stop") or ()
        if isinstance(stop, str):
            stop = [stop]
        return cls(
            settings.get("max_tokens") or max(1, min(DEFAULT_MAX_TOKENS, room)),
            settings.get("temperature", 0),
            settings.get("top_p", 1),
            settings.get("seed"),
            tuple(filter(None, stop)),
        )


class Writer:
    def __init__(self, network: Any, tokenizer: Any) -> None:
        self.network = network
        self.tokenizer = tokenizer
        self.causal = not network.config.is_encoder_decoder
        shipped = network.generation_config
        ends = shipped.eos_token_id
        if not isinstance(ends, list):
            ends = [ends]
        self.ends = sorted({*ends, tokenizer.eos_token_id} - {None})
        self.pad = tokenizer.pad_token_id
        if self.pad is None:
            self.pad = self.ends[0]
        self.opening: list[int] = []
        if not self.causal:
            opening = (shipped.decoder_start_token_id, shipped.forced_bos_token_id)
            self.opening = [token for token in opening if token is not None]
        # Only what the spec sets applies, so the model's own beams, penalties and sampling go.
        network.generation_config = transformers.GenerationConfig(
            eos_token_id=self.ends, pad_token_id=self.pad, decoder_start_token_id=shipped.decoder_start_token_id
        )
        # These differ between architectures and between versions of transformers.
        accepted = inspect.signature(network.forward).parameters
        self._unknown_arguments = {"position_ids", "logits_to_keep"} - set(accepted)
        self._cache_name = "cache" if "cache" in accepted else "past_key_values"
        self._spellings: dict[tuple[str, ...], dict[Tokens, int | None]] = {}

    def encode(self, messages: Sequence[Message]) -> list[int]:
        tokens: list[int]
        if not all(isinstance(message.get("content"), str) for message in messages):
            raise BackendError(Fault.UNSUPPORTED, "the `local` backend takes only messages whose `content` is text")
        if self.tokenizer.chat_template:
            text = self.tokenizer.apply_chat_template(list(messages), tokenize=False, add_generation_prompt=True)
            tokens = self.tokenizer.encode(text, add_special_tokens=False)
        else:
            text = "\n\n".join(message["content"] for message in messages)
            tokens = self.tokenizer.encode(text, split_special_tokens=True)
        return tokens or [self.ends[0]]

    def write(self, prompts: Sequence[list[int]], how: Generation) -> list[Reply]:
        ids, mask = padded(prompts, self.pad, self.network.device, left=self.causal)
        start = ids.shape[1] if self.causal else len(self.opening)

        def stopped(written: Any, *_: Any, **__: Any) -> Any:
            texts = [self._decode(row) for row in written[:, start:].tolist()]
            return torch.tensor([any(stop in text for stop in how.stop) for text in texts], device=written.device)

        options: dict[str, Any] = {}
        if how.temperature:
            options["logits_processor"] = [_Sampler(how, len(prompts))]
        if how.stop:
            options["stopping_criteria"] = [stopped]
        if not self.causal:
            options["decoder_input_ids"] = self._repeated(self.opening, len(prompts))
        written = self.network.generate(
            input_ids=ids,
            attention_mask=mask,
            max_new_tokens=how.max_tokens,
            pad_token_id=self.ends[0],  # so a finished row ends alike whether or not others go on
            **options,
        )
        rows = written[:, start:].tolist()
        return [self._reply(len(prompt), row, how) for prompt, row in zip(prompts, rows, strict=True)]

    def _reply(self, input_tokens: int, row: list[int], how: Generation) -> Reply:
        length = next((place for place, token in enumerate(row) if token in self.ends), len(row))
        text = self._decode(row[:length])
        cut = min((text.index(stop) for stop in how.stop if stop in text), default=None)
        ended = cut is not None or length < len(row)
        return Reply(text[:cut], "stop" if ended else "length", input_tokens=input_tokens, output_tokens=length)

    def _decode(self, tokens: Sequence[int]) -> str:
        text: str = self.tokenizer.decode(list(tokens), skip_special_tokens=True, clean_up_tokenization_spaces=False)
        return text

    def spellings(self, choices: tuple[str, ...]) -> dict[Tokens, int | None]:
        """The ways that an answer may begin, each with the index of its choice, or None if it only looks like one."""
        if choices in self._spellings:
            return self._spellings[choices]
        found: dict[Tokens, int | None] = {}
        for variant in (str, str.lower, str.capitalize):  # in this order, so that "A" and "a" may be two choices
            for index, choice in enumerate(choices):
                for tokens in self._ways_to_write(variant(choice)):
                    found.setdefault(tokens, index)
        for index, choice in enumerate(choices):
            if index not in found.values():
                raise BackendError(Fault.UNSUPPORTED, f"the local model's vocabulary cannot represent `{choice}`")
        for choice in choices:
            if not choice[-1].isdigit():
                continue
            for digit in "0123456789":  # "10" is not "1", though it is no choice
                for tokens in self._ways_to_write(choice + digit):
                    if tokens[:-1] in found:
                        found.setdefault(tokens, None)
        self._spellings[choices] = found
        return found

    def _ways_to_write(self, text: str) -> list[Tokens]:
        """The text's tokens at the start of an answer, after a space and after a line end."""
        bare, spaced, line_end, on_a_line = (
            tuple(self.tokenizer.encode(spelling, add_special_tokens=False))
            for spelling in (text, f" {text}", "\n", f"\n{text}")
        )
        ways = [bare]
        if self.causal:
            ways += [spaced, on_a_line[len(line_end) :]]
        return [way for way in ways if way and self._decode(way).casefold().split() == text.casefold().split()]

    def weigh(self, prompts: Sequence[list[int]], choices: tuple[str, ...]) -> list[Reply]:
        """For each choice, the probability that the answer begins with the whole of it, and with no longer choice."""
        spellings = self.spellings(choices)
        begins = self._chances_of_beginning(prompts, list(spellings))
        exactly: dict[Tokens, Any] = {}
        totals = torch.zeros(len(prompts), len(choices), dtype=torch.float64)
        for tokens in sorted(spellings, key=len, reverse=True):
            longer = sum(chance for other, chance in exactly.items() if other[: len(tokens)] == tokens)
            exactly[tokens] = (begins[tokens] - longer).clamp(min=0)
            index = spellings[tokens]
            if index is not None:
                totals[:, index] += exactly[tokens]
        replies = []
        for prompt, row in zip(prompts, totals.tolist(), strict=True):
            likeliest = choices[row.index(max(row))]
            replies.append(Reply(likeliest, likelihoods=row, input_tokens=len(prompt), output_tokens=0))
        return replies

    def _chances_of_beginning(self, prompts: Sequence[list[int]], answers: list[Tokens]) -> dict[Tokens, Any]:
        """Return each answer's probability. The prompts are read once, and a longer answer adds a short pass."""
        ids, mask = padded(prompts, self.pad, self.network.device, left=self.causal)
        stems = sorted({answer[:-1] for answer in answers if answer[:-1]}, key=lambda stem: (-len(stem), stem))
        if self.causal:
            first = self._forward(input_ids=ids, **_positions(mask, ids), logits_to_keep=1, use_cache=bool(stems))
        else:
            encoded = self.network.get_encoder()(input_ids=ids, attention_mask=mask)
            context = {"encoder_outputs": encoded, "attention_mask": mask}
            opening = self._repeated(self.opening, len(prompts))
            first = self._forward(decoder_input_ids=opening, **context, use_cache=bool(stems))
        steps: dict[Tokens, Any] = {}  # the probability of a beginning's last token, after those before it
        beginnings: set[Tokens] = set()
        for answer in answers:
            beginnings.update(_beginnings(answer))

        def note(before: Tokens, logits: Any) -> None:
            chances = logits.double().softmax(-1)
            steps.update({part: chances[:, part[-1]].clone() for part in beginnings if part[:-1] == before})

        note((), first.logits[:, -1])
        for stem in stems:
            if any(part[:-1] == stem for part in steps):
                continue
            more = self._repeated(stem, len(prompts))
            if self.causal:
                inputs = {"input_ids": more, **_positions(torch.cat([mask, torch.ones_like(more)], 1), more)}
            else:
                inputs = {"decoder_input_ids": more, **context}
            inputs[self._cache_name] = copy.deepcopy(getattr(first, self._cache_name))
            logits = self._forward(**inputs, use_cache=True).logits
            for place in range(len(stem)):
                note(stem[: place + 1], logits[:, place])
        totals = {}
        for answer in answers:
            totals[answer] = torch.stack([steps[part] for part in _beginnings(answer)]).prod(0).cpu()
        return totals

    def _forward(self, **inputs: Any) -> Any:
        return self.network(**{name: value for name, value in inputs.items() if name not in self._unknown_arguments})

    def _repeated(self, tokens: Sequence[int], rows: int) -> Any:
        return torch.tensor([list(tokens)] * rows, device=self.network.device)


class _Sampler:
    """Draws each row's next token from that row's own generator, so that a seed means the same in any batch."""

    def __init__(self, how: Generation, rows: int) -> None:
        self.temperature = how.temperature
        self.nucleus = transformers.TopPLogitsWarper(how.top_p) if how.top_p < 1 else None
        self.generators = [torch.Generator() for _ in range(rows)]
        for generator in self.generators:
            if how.seed is None:
                generator.seed()
            else:
                generator.manual_seed(how.seed)

    def __call__(self, written: Any, scores: Any) -> Any:
        scores = scores / self.temperature
        if self.nucleus:
            scores = self.nucleus(written, scores)
        chances = scores.softmax(-1).cpu()
        only_drawn = torch.full_like(scores, -torch.inf)
        for row, generator in enumerate(self.generators):
            only_drawn[row, int(torch.multinomial(chances[row], 1, generator=generator))] = 0
        return only_drawn


def _beginnings(answer: Tokens) -> list[Tokens]:
    return [answer[:length] for length in range(1, len(answer) + 1)]


def padded(rows: Sequence[list[int]], pad: int, device: Any, left: bool = False) -> tuple[Any, Any]:
    """Rows of tokens made equally long, and the mask that is 1 where a token is real."""
    width = max(map(len, rows))

    def fill(row: list[int], filler: int) -> list[int]:
        filling = [filler] * (width - len(row))
        return filling + row if left else row + filling

    ids = [fill(row, pad) for row in rows]
    mask = [fill([1] * len(row), 0) for row in rows]
    return torch.tensor(ids, device=device), torch.tensor(mask, device=device)


def _positions(mask: Any, newest: Any) -> dict[str, Any]:
    """A causal model's mask, and the positions of its newest tokens, which padding must not shift."""
    return {"attention_mask": mask, "position_ids": (mask.cumsum(1) - 1).clamp(min=0)[:, -newest.shape[1] :]}
