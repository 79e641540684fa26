"""How many of a step's verdicts a cascade passed on, and what each judge cost.

They are counted from the transcript, in which each call notes its stage. So verdicts in a list, a `let` or a check
count too.
"""

from collections.abc import Mapping
from typing import Any

from evaldsl.analysis.wording import money
from evaldsl.core.errors import counted
from evaldsl.records.summary import CascadeUse, Health


def count_cascade_call(health: Health, event: Mapping[str, Any]) -> None:
    """Add a stored call of one of a cascade's judges."""
    if health.cascade is None:
        health.cascade = CascadeUse()
    use = health.cascade
    outcome = event["cascade"]["outcome"]
    if outcome != "second":
        use.verdicts += 1
    if outcome in ("unsure", "failed"):
        use.passed_on += 1
    if outcome == "failed":
        use.first_failed += 1
        use.first_failure = use.first_failure or event.get("reason") or event.get("verdict", {}).get("reason")
    judge = event["cascade"]["judge"]
    so_far = use.costs.setdefault(judge, 0.0)
    if so_far is not None and "cost" in event:
        use.costs[judge] = so_far + event["cost"]
    elif "reason" not in event:
        use.costs[judge] = None


def cascade_note(use: CascadeUse) -> str:
    amount = f"{use.passed_on:,} of {counted(use.verdicts, 'verdict')} ({use.share:.1%})"
    costs = ", ".join(f"`{judge}` {money(cost)}" for judge, cost in use.costs.items())
    return f"the cascade asked its second judge for {amount}; cost without the cache: {costs}"
