"""A ranking for the page: its table, the plot of quality against cost, and the varied names' effects."""

from evaldsl.analysis import wording
from evaldsl.records.summary import EvalResult
from evaldsl.reports.html.figures import plotted, plotted_change
from evaldsl.reports.html.page import Data


def ranking_of(result: EvalResult) -> Data | None:
    if not result.rank:
        return None
    metric, several = result.definitions[result.rank], len({it.target for it in result.effects}) > 1
    lines, effects = [], dict[str, list[Data]]()
    for it in result.ranking:
        figure = result.targets[it.target].metrics[metric.name]
        lines.append(
            {
                **plotted(figure, wording.is_whole(metric)),
                "target": it.target,
                "scored": wording.counts(figure),
                "mayBeBest": it.may_be_best,
                "cost": it.cost,
                "costText": wording.money(it.cost),
                "latency": it.latency,
                "latencyText": wording.seconds(it.latency),
            }
        )
    for effect in result.effects:
        name = f"{effect.name} of {effect.target}" if several else effect.name
        effects.setdefault(name, []).append({"label": effect.label, **plotted_change(effect.change, metric)})
    return {
        "metric": metric.name,
        "better": metric.better,
        "advice": result.advice,
        "lines": lines,
        "effects": [{"name": name, "levels": levels} for name, levels in effects.items()],
    }
