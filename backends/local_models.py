"""Loading Hugging Face models, and running one batch on them. Importing this imports torch."""

import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import huggingface_hub
import torch
import transformers
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

from evaldsl.backend import BackendError, Fault, Reply, Request

from .local_text import Generation, Writer, padded

# T5's positions are relative, so nothing ends at its tokenizer's nominal 512. Attention's memory grows
# with the square of the length, and at this one a base-sized model still needs under 1 GB for it.
RELATIVE_POSITIONS_LIMIT = 2048


@dataclass(frozen=True, slots=True)
class Task:
    """A request as a model reads it. Tasks with equal `work` can share a batch."""

    tokens: list[int]
    work: Generation | tuple[str, ...] | None  # how to write, the choices to weigh, or nothing for an embedding


class LocalModel(Protocol):
    def prepare(self, request: Request) -> Task: ...

    def run(self, tasks: Sequence[Task]) -> list[Reply]: ...


def load(model_id: str, checkpoint: Callable[[], None]) -> LocalModel:
    """The model of a hub name or a folder. `checkpoint` is called before each layer, and may raise to end a batch."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    huggingface_hub.logging.set_verbosity_error()
    try:
        try:
            return _load(model_id, checkpoint, offline=True)
        except (OSError, ValueError, TypeError, AttributeError):  # each is how some missing file shows
            if Path(model_id).is_dir():
                raise
        print(f"downloading `{model_id}` from Hugging Face; later runs use the copy", file=sys.stderr, flush=True)
        return _load(model_id, checkpoint, offline=False)
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise BackendError(
            Fault.UNKNOWN_MODEL, f"`{model_id}` could not be loaded as a local model: {cause}"
        ) from error


def _load(model_id: str, checkpoint: Callable[[], None], offline: bool) -> LocalModel:
    options = {"local_files_only": offline, "trust_remote_code": False}
    config = transformers.AutoConfig.from_pretrained(model_id, **options)
    causal = _is_causal(config)
    if config.is_encoder_decoder:
        loader = transformers.AutoModelForSeq2SeqLM
    elif causal:
        loader = transformers.AutoModelForCausalLM
    else:
        loader = transformers.AutoModel
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_id, **options)
    # In half precision, a result would depend on which rows share its batch.
    network = loader.from_pretrained(model_id, dtype=torch.float32, **options)
    network.to("cuda" if torch.cuda.is_available() else "cpu").eval()
    for layer in network.modules():
        if next(layer.children(), None) is None:
            layer.register_forward_pre_hook(lambda *_: checkpoint())
    limit = getattr(config.get_text_config(), "max_position_embeddings", None) or RELATIVE_POSITIONS_LIMIT
    if config.is_encoder_decoder or causal:
        return LanguageModel(model_id, Writer(network, tokenizer), limit)
    return Embedder(model_id, network, tokenizer, min(limit, tokenizer.model_max_length), offline)


def _is_causal(config: Any) -> bool:
    """Whether the model was saved as its architecture's causal language model. BERT has one, but is not that."""
    causal_classes = transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    return type(config) in causal_classes and causal_classes[type(config)].__name__ in (config.architectures or ())


class LanguageModel:
    def __init__(self, name: str, writer: Writer, limit: int) -> None:
        self.name = name
        self.writer = writer
        self.limit = limit

    def prepare(self, request: Request) -> Task:
        if request.kind == "embedding":
            raise BackendError(
                Fault.UNSUPPORTED,
                f"`{self.name}` generates text, not embeddings; use an embedding model such as "
                "`sentence-transformers/all-MiniLM-L6-v2`",
            )
        tokens = self.writer.encode(request.messages)
        work: Generation | tuple[str, ...]
        if request.kind == "likelihood":
            work = tuple(request.choices)
            answer = max(map(len, self.writer.spellings(work)))
        else:
            room = self.limit - len(tokens) if self.writer.causal else self.limit
            work = Generation.of(request.settings, room)
            answer = work.max_tokens
        _refuse_past(self.limit, self.name, len(tokens), answer if self.writer.causal else 0)
        return Task(tokens, work)

    def run(self, tasks: Sequence[Task]) -> list[Reply]:
        prompts = [task.tokens for task in tasks]
        work = tasks[0].work
        with torch.inference_mode():
            if isinstance(work, Generation):
                return self.writer.write(prompts, work)
            return self.writer.weigh(prompts, work or ())


_POOLINGS: dict[str, Callable[[Any], Any]] = {
    "cls": lambda states: states[0],
    "max": lambda states: states.amax(0),
    "mean": lambda states: states.mean(0),
    "mean_sqrt_len": lambda states: states.sum(0) / len(states) ** 0.5,
    "lasttoken": lambda states: states[-1],
}


class Embedder:
    """An encoder, pooled as its sentence-transformers files say, or by the mean if it has none."""

    def __init__(self, name: str, network: Any, tokenizer: Any, limit: int, offline: bool) -> None:
        self.name = name
        self.network = network
        self.tokenizer = tokenizer
        self.limit = limit
        listed = _read_json(name, "modules.json", offline) or ()
        folders = {module["type"].rpartition(".")[2]: module["path"] for module in listed}
        self.normalised = "Normalize" in folders
        self.poolings = ["mean"]
        if "Pooling" in folders:
            self.poolings = _poolings_in(_read_json(name, f"{folders['Pooling']}/config.json", offline))
        if unknown := {*folders, *self.poolings} - {"Transformer", "Pooling", "Normalize", *_POOLINGS}:
            raise BackendError(
                Fault.UNSUPPORTED, f"`{name}` needs a `{min(unknown)}` step, which the `local` backend does not support"
            )

    def prepare(self, request: Request) -> Task:
        if request.kind != "embedding":
            raise BackendError(
                Fault.UNSUPPORTED, f"`{self.name}` is an embedding model, so it cannot generate text or judge"
            )
        tokens = self.tokenizer.encode(request.text)
        _refuse_past(self.limit, self.name, len(tokens), 0)
        return Task(tokens, None)

    def run(self, tasks: Sequence[Task]) -> list[Reply]:
        ids, mask = padded([task.tokens for task in tasks], self.tokenizer.pad_token_id or 0, self.network.device)
        with torch.inference_mode():
            batch = self.network(input_ids=ids, attention_mask=mask).last_hidden_state
        replies = []
        for task, states in zip(tasks, batch, strict=True):
            vector = torch.cat([_POOLINGS[pooling](states[: len(task.tokens)]) for pooling in self.poolings])
            if self.normalised:
                vector = torch.nn.functional.normalize(vector, dim=0)
            replies.append(Reply(embedding=vector.tolist(), input_tokens=len(task.tokens), output_tokens=0))
        return replies


def _poolings_in(config: dict[str, Any]) -> list[str]:
    """Return the modes. Newer files name them; older ones have a flag for each, as in `pooling_mode_mean_tokens`."""
    modes = config.get("pooling_mode")
    if not modes:
        modes = [key for key, is_on in config.items() if is_on and key.startswith("pooling_mode_")]
    elif isinstance(modes, str):
        modes = [modes]
    return [mode.removeprefix("pooling_mode_").removesuffix("_tokens").removesuffix("_token") for mode in modes]


def _read_json(model_id: str, name: str, offline: bool) -> Any:
    """One of a model's files, or None if the model has no such file."""
    path = Path(model_id, name)
    if not Path(model_id).is_dir():
        try:
            path = Path(huggingface_hub.hf_hub_download(model_id, name, local_files_only=offline))
        except LocalEntryNotFoundError:
            if huggingface_hub.try_to_load_from_cache(model_id, name) is None:  # not known to be absent
                raise
            return None
        except EntryNotFoundError:
            return None
    if not path.is_file():
        return None
    return json.loads(path.read_bytes())


def _refuse_past(limit: int, name: str, prompt: int, answer: int) -> None:
    if prompt + answer > limit:
        size = f"{prompt:,} tokens"
        if answer:
            size += f" and its answer needs {answer:,} more"
        raise BackendError(Fault.TOO_LONG, f"the input is {size}, but `{name}` takes at most {limit:,}")
