"""Where a run comes from: its id, its commit, the text of its spec, and the run that it resumes."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from evaldsl.compiler.plan import Plan
from evaldsl.core.errors import EvaldslError, listing
from evaldsl.core.redaction import Redactor
from evaldsl.records.summary import RULES, Summary, TotalUsage
from evaldsl.runtime.options import Options
from evaldsl.runtime.spec_identity import git_output
from evaldsl.store import History, Setup


class ResumedRun(NamedTuple):
    id: str
    setup: Setup


def run_to_resume(history: History, wanted: str | bool, spec: Path) -> ResumedRun:
    if isinstance(wanted, str):
        summary: Summary | None = history.summary(wanted, unfinished=True)
    else:
        summary = next((stored for stored in history.summaries() if stored.spec == str(spec.resolve())), None)
    if summary is None:
        raise EvaldslError(f"there is no run of {spec.name} to resume", "run it without `--resume`")
    if summary.has_all_results:
        message = f"run {summary.run} is complete, so there is nothing to resume"
        hint = f"see it with `evaldsl show {summary.run}`, or run without `--resume`"
        if wanted is True:
            hint += "; to resume an older run, give its id from `evaldsl runs`"
        raise EvaldslError(message, hint)
    return ResumedRun(summary.run, history.setup(summary.run))


def check_unchanged(run: str, then: Setup, now: Setup, options: Options) -> None:
    """A resumed run keeps the results that it has, so they must be what it would get today."""
    if then.fingerprint != now.fingerprint and then.meaning != now.meaning:
        changed = "the spec, its data or the flags that choose its rows have"
    elif edited := [name for name, code in now.code.items() if then.code.get(name, code) != code]:
        changed = f"the code of {listing(edited)} has"
    else:
        return
    hint = "undo the change, or run without `--resume`"
    if not options.no_cache:
        hint += ": cached replies will still be used"
    raise EvaldslError(f"{changed} changed since run {run}", hint)


def begin_summary(plan: Plan, options: Options, resumed: ResumedRun | None) -> Summary:
    return Summary(
        run=resumed.id if resumed else os.urandom(4).hex(),
        usage=TotalUsage(),
        rules=RULES,
        name=options.name,
        tags=dict(options.tag),
        spec=str(plan.spec.path.resolve()),
        started=datetime.now(UTC).isoformat(timespec="milliseconds"),
        commit=_commit(plan.spec.path.parent),
        models={model.name: model.id for model in plan.models},
        not_run=plan.not_run,
    )


def setup_of(plan: Plan, options: Options, redactor: Redactor) -> Setup:
    folder = plan.spec.path.parent
    sources = {os.path.relpath(source.path, folder): redactor.text(source.text) for source in plan.spec.sources}
    fingerprint, meaning = plan.fingerprints()
    return Setup(
        sources=sources,
        fingerprint=fingerprint,
        meaning=meaning,
        code=_code_of(plan),
        options=redactor.value(options.to_resume()),
        records=plan.records,
    )


def _code_of(plan: Plan) -> dict[str, str]:
    code: dict[str, str] = {}
    for part in plan.evals:
        for callee in part.callees:
            code.update(callee.code_fingerprints())
        code.update((function.reference, function.fingerprint()) for function in part.eval.functions.values())
    return code


def _commit(folder: Path) -> str | None:
    if not any((parent / ".git").exists() for parent in (folder, *folder.resolve().parents)):
        return None
    return git_output(folder, "rev-parse", "--verify", "HEAD", timeout=5) or None
