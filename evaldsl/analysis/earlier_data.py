"""Both runs' figures on the data of the earlier one: its rows, with their expected values, slices and clusters."""

from collections.abc import Collection, Iterator, Mapping

from evaldsl.analysis.facts import EarlierData, TargetFacts
from evaldsl.analysis.slices import worse_changes
from evaldsl.analysis.tally import empty_tally
from evaldsl.comparison.pair import RunPair, with_scores
from evaldsl.records.rows import RowRecord
from evaldsl.records.run import Run
from evaldsl.records.summary import EvalResult
from evaldsl.stats import attach_change, estimate
from evaldsl.stats.formula import Frame, Functions


def on_earlier_data(
    name: str, run: Run, targets: Mapping[str, TargetFacts], pair: RunPair, functions: Functions
) -> dict[str, EarlierData]:
    """The figures of each target whose requirements an edit of the data may have helped."""
    result = run.summary.evals[name]
    old = pair.earlier_result(name)
    if old is None:
        return {}
    has_clusters = _have_same_cluster_column(result, old, pair.headers(name))
    edited = {target.name: target for target in targets.values() if _may_be_helped(target, result, has_clusters)}
    if not edited:
        return {}
    ours = {target: empty_tally(result) for target in edited}
    theirs = {target: empty_tally(old, result.definitions.values()) for target in edited}
    for earlier, record in _unedited_pairs(name, run, pair):
        if record["target"] in edited:
            if has_clusters:
                record["cluster"] = earlier.get("cluster", record["key"])
            ours[record["target"]].add(record)
            theirs[record["target"]].add(earlier)
    found = {}
    for target in edited.values():
        ours[target.name].frame.stopping = target.frame.stopping
        ours[target.name].finish()
        theirs[target.name].finish()
        found[target.name] = _figures(target, result, ours[target.name].frame, theirs[target.name].frame, functions)
    return found


def _have_same_cluster_column(result: EvalResult, old: EvalResult, old_headers: Collection[str]) -> bool:
    """It may have been renamed. To choose another of the old columns is an edit of the spec, and not of the data."""
    if not (result.clustered and old.clustered and result.dataset and old.dataset):
        return False
    return result.dataset.cluster == old.dataset.cluster or result.dataset.cluster not in old_headers


def _may_be_helped(target: TargetFacts, result: EvalResult, has_clusters: bool) -> bool:
    """More rows may only mean that the earlier run was a sample, so they count only beside a clear fall."""
    if not (target.partner and target.result.gated):
        return False
    if target.tally.has_edited_rows:
        return True
    ours, theirs = target.frame, target.partner.frame
    if has_clusters and ours.clusters and theirs.clusters:
        before = dict(zip(theirs.keys, theirs.clusters, strict=True))
        if any(before.get(key, cluster) != cluster for key, cluster in zip(ours.keys, ours.clusters, strict=True)):
            return True
    gated = [result.definitions[name] for name in target.result.gated]
    return any(worse_changes(gated, target.figures)) and not set(ours.keys) <= set(theirs.keys)


def _unedited_pairs(name: str, run: Run, pair: RunPair) -> Iterator[tuple[RowRecord, RowRecord]]:
    """Yield each earlier record and today's, with the scores that they have by the earlier row."""
    for record in run.rows():
        if record["eval"] != name:
            continue
        earlier = pair.find(name, record["target"], record["key"], record["repeat"])
        if earlier is None:
            continue
        fresh, unedited = record.get("against"), record.get("unedited")
        if not unedited:
            yield with_scores(earlier, fresh), record
            continue
        if fresh:  # where it read an edited cell, the earlier run's own score is the one that holds
            for column in (*unedited["own"]["scores"], *unedited["own"]["measures"]):
                fresh["scores"].pop(column, None)
                fresh["measures"].pop(column, None)
        yield with_scores(with_scores(earlier, fresh), unedited["against"]), with_scores(record, unedited["own"])


def _figures(target: TargetFacts, result: EvalResult, ours: Frame, theirs: Frame, functions: Functions) -> EarlierData:
    data = EarlierData((ours, theirs), {}, {})
    blocked = {shift.metric.name for shift in target.shifts}  # `rescored-worse` has told of their edits
    for name in target.result.gated:
        metric = result.definitions[name]
        if name in blocked or not target.figures[name].change:
            continue
        data.before[name] = estimate(metric.formula, theirs, metric.by, functions)
        data.after[name] = estimate(metric.formula, ours, metric.by, functions)
        attach_change(data.after[name], metric.formula, ours, theirs, metric.by, functions)
    return data
