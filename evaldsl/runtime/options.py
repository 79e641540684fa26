"""The flags of a run, the same from the command line and from Python."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from evaldsl.compiler.plan import Selection
from evaldsl.compiler.spec import Overrides
from evaldsl.core.errors import EvaldslError

# What `--resume` takes over from the run that it resumes, unless it is given again.
_RESUMED = (
    "eval",
    "target",
    "limit",
    "sample",
    "seed",
    "set",
    "model",
    "backend",
    "no_cache",
    "name",
    "tag",
    "against",
    "outputs_from",
    "baseline",
    "strict",
    "batch",
    "until_decided",
)


@dataclass(frozen=True)
class Options:
    eval: Sequence[str] = ()
    target: Sequence[str] = ()
    limit: int | None = None
    sample: int | None = None
    seed: int = 0
    set: Mapping[str, Any] = field(default_factory=dict)
    model: Mapping[str, str] = field(default_factory=dict)
    backend: str | None = None
    concurrency: int | None = None
    no_cache: bool = False
    offline: bool = False
    resume: str | bool = False  # True for the spec's latest unfinished run
    budget: float | None = None
    name: str | None = None
    tag: Mapping[str, str] = field(default_factory=dict)
    against: str | None = None
    outputs_from: str | None = None
    baseline: bool = False
    strict: bool = False
    batch: bool = False
    until_decided: bool = False
    workers: int | None = None
    cluster: str | None = None
    store: str | Path | None = None
    datasets: Mapping[str, Callable[[], Any]] = field(default_factory=dict)
    targets: Mapping[str, Callable[..., Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("limit", "sample", "concurrency", "workers"):
            count = getattr(self, name)
            if count is not None and not (isinstance(count, int) and count > 0):
                raise EvaldslError(f"`--{name}` must be a whole number, 1 or more")
        if self.budget is not None and not self.budget >= 0:
            raise EvaldslError("`--budget` must be a number of dollars, 0 or more")
        self._check_combinations()
        if self.name is not None and (self.name == "last" or self.name.endswith(".jsonl") or not self.name.strip()):
            message = f"a run cannot be named `{self.name}`, because that name is reserved"
            raise EvaldslError(message, "choose another name")

    def _check_combinations(self) -> None:
        if self.offline and self.no_cache:
            message = "`--offline` uses only the cache, so it cannot be combined with `--no-cache`"
            raise EvaldslError(message, "keep one of them")
        if self.workers and self.cluster:
            raise EvaldslError(
                "`--workers` starts a cluster, so it cannot be combined with `--cluster`, which joins an existing one",
                "keep one of them",
            )
        if not self.batch:
            return
        resumed = "; a run that began with `--batch` is always resumed with `--batch`" if self.resume else ""
        if self.offline:
            message = "`--offline` sends nothing, so it cannot be combined with `--batch`"
            raise EvaldslError(message, f"keep one of them{resumed}")
        if self.until_decided:
            message = "`--batch` sends all rows at once, so it cannot be combined with `--until-decided`"
            raise EvaldslError(message, f"keep one of them{resumed}")
        if self.workers or self.cluster:
            flag = "--workers" if self.workers else "--cluster"
            raise EvaldslError("`--batch` makes its calls from this process, not on workers", f"drop `{flag}`{resumed}")

    @property
    def overrides(self) -> Overrides:
        return Overrides(self.set, self.model, self.backend, self.concurrency, self.datasets, self.targets)

    @property
    def selection(self) -> Selection:
        return Selection(self.eval, self.target, self.limit, self.sample, self.seed)

    def to_resume(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _RESUMED} | {"budgeted": self.budget is not None}

    def resuming(self, earlier: Mapping[str, Any]) -> "Options":
        taken_over = {name: earlier[name] for name in _RESUMED if name in earlier and not getattr(self, name)}
        return replace(self, **taken_over)
