from evaldsl.results.summary import Summary
from evaldsl.results.worst import WorstRows
from tests.support.results import judged, write_spec


def test_a_likely_best_label_is_not_among_the_worst_rows(project, provider):
    rows = [{"bot": "GOOD"}, {"bot": "BAD"}]
    write_spec(project, "judge: grader\nscore s = sound(output)", rows, ["bot"], head=judged(provider))
    definitions, worst = Summary.model_validate(project.run().json).evals["main"].definitions, WorstRows(5)
    for record, likelihood in zip(project.rows(), (0.924, 0.3), strict=True):
        record["scores"]["s"]["value"] = likelihood
        worst.add(record, definitions)
    assert [it["scores"]["s"]["label"] for it in worst.records()] == ["no"]
