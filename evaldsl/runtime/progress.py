"""What a run has done so far."""

from collections import defaultdict
from dataclasses import asdict, dataclass, field

from evaldsl.compiler.spec import Model
from evaldsl.records.summary import TotalUsage, UsageShare
from evaldsl.runtime.account import Account, Purpose
from evaldsl.store import Batch


@dataclass
class Progress:
    run: str = ""
    total: int = 0  # rows, times targets and repeats
    done: int = 0
    unscored: int = 0
    waiting: int = 0  # calls held back by a rate limit, or before a retry
    paused_until: float = 0  # when the last of those that wait for a retry goes on, by the monotonic clock
    starting: str | None = None  # a model whose backend is loading
    batches: dict[Batch, int] = field(default_factory=dict)  # those at the providers, with how many requests are done
    to_submit: int = 0  # requests that are still to be put into batches
    over_budget: int = 0  # calls that wait until others give back what they set aside
    budget: float | None = None  # once the run has ended, the dollars with which to resume it, if any would do
    unspent: float = 0.0  # of its budget, once the run has ended
    accounts: dict[tuple[Model, Purpose], Account] = field(default_factory=lambda: defaultdict(Account))

    def usage(self) -> TotalUsage:
        total = Account()
        shares = []
        for (model, purpose), account in list(self.accounts.items()):
            total.add(account)
            shares.append(UsageShare(model=model.id, role=purpose.role, name=purpose.name, **asdict(account)))
        return TotalUsage(by=shares, **asdict(total))
