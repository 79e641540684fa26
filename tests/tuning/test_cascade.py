"""Finding a cascade's `sure`, and choosing thresholds."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import cohen_kappa_score

import evaldsl
from evaldsl.stats.calibration.thresholds import are_few_changes, best_threshold
from tests.tuning import specs
from tests.tuning.specs import asked_of, by_labels, number_in, tuned, write_spec


@pytest.mark.slow
def test_it_picks_the_lowest_sure_that_keeps_the_verdicts_and_needs_no_labels(project, provider):
    spec = write_spec(project, provider, judge="sharp", rows=500)
    found = tuned(project, "--cascade", "quick", "--write").json
    sample = [number_in(seen) for seen in asked_of(provider, "quick")[:200]]
    assert set(sample) == {number_in(seen) for seen in asked_of(provider, "sharp")[:200]}
    guesses = {number: 0.3 + 0.4 * specs.chance("quick", number) for number in sample if number % 3 == 0}
    wrong = sorted(max(p, 1 - p) for number, p in guesses.items() if (p > 0.5) != specs.is_good(number))
    assert wrong[-6] < found["sure"] <= wrong[-6] + 0.0011  # 5 of 200 may change
    passed_on = sum(max(p, 1 - p) < found["sure"] for p in guesses.values())
    assert found["saved"] == pytest.approx(1 - passed_on / 200)
    assert found["cost_per_1000"]["after"]["value"] < found["cost_per_1000"]["before"]["value"] / 2
    assert f"judge: cascade(quick, sharp, sure: {found['sure']}))" in spec.read_text()
    again = tuned(project, "--cascade", "quick").json
    assert (again["sure"], again["status"]) == (found["sure"], "no clear gain")
    assert again["cost_per_1000"]["before"] == found["cost_per_1000"]["after"]


def test_with_labels_it_gives_kappa_on_the_held_out_half(project, provider):
    write_spec(project, provider, judge="sharp")
    found = by_labels(project, "--cascade", "quick").json
    assert (found["status"], found["figure"], found["before"]["value"]) == ("gain", "kappa", 1)
    assert found["held_out"]["uses"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(("first", "reason"), [("biased", "too seldom sure"), ("quick", "costs more")])
def test_a_cascade_that_saves_nothing_is_no_gain(project, provider, first, reason):
    spec = write_spec(project, provider, judge="sharp")
    spec.write_text(spec.read_text().replace("input: 0.1", "input: 50"))
    if first == "biased":
        provider.answer = lambda seen: specs.likely(0.7) if seen.model == first else specs.judges(seen)
    found = tuned(project, "--cascade", first).json
    assert (found["status"], found["diff"]) == ("no clear gain", None)
    assert reason in found["reasons"][0]


@pytest.mark.slow
@pytest.mark.parametrize(("sure_of", "status"), [(2, "gain"), (10, "no clear gain")])
def test_without_prices_a_cascade_must_save_many_calls(project, provider, sure_of, status):
    spec = write_spec(project, provider, judge="sharp")
    spec.write_text(spec.read_text().replace(", price: { input: 0.1, output: 0.1 }", ""))

    def answer(seen):
        if seen.model == "quick" and (number_in(seen) or 0) % sure_of:
            return specs.likely(0.6)
        return specs.judges(seen)

    provider.answer = answer
    assert tuned(project, "--cascade", "quick").json["status"] == status


@pytest.mark.parametrize("bad", [(), (7, 8)])
def test_a_cascade_that_would_miss_a_rare_verdict_is_no_gain(project, provider, bad):
    write_spec(project, provider, judge="sharp")

    def answer(seen):
        return specs.likely(0.99) if seen.model == "quick" else specs.verdict(number_in(seen) not in bad)

    provider.answer = answer
    assert tuned(project, "--cascade", "quick").json["status"] == "no clear gain"


@pytest.mark.parametrize("verdicts", [44, 45, 100, 200])
def test_few_changes_means_an_exact_upper_bound_of_five_percent(verdicts):
    for changed in range(12):
        bound = binomtest(changed, verdicts, alternative="less").proportion_ci(0.9).high
        assert are_few_changes(changed, verdicts) == (bound <= 0.05)


@given(st.lists(st.tuples(st.integers(1, 19), st.booleans()), max_size=12))
def test_no_threshold_has_a_higher_kappa_than_the_best(pairs):
    values = [0.05 * value for value, _ in pairs] + [0.3, 0.6]
    truths = [truth for _, truth in pairs] + [True, False]

    def kappa(threshold):
        return cohen_kappa_score(truths, [value > threshold for value in values])

    best = best_threshold(values, truths, 0.5) or 0.5
    assert kappa(best) >= max(map(kappa, set(values) - {max(values)})) - 1e-9


def test_a_threshold_gives_a_point_and_yields_to_a_parameter_of_that_name(project, provider):
    rubric = specs.RUBRIC.replace("scale:", "reply: likelihood(), scale:")
    rubric += '\nrubric limited(threshold: 1) extends grounded { criteria: "At most {{ threshold }}?" }'
    body = "score cut = grounded(context, output, threshold: 0.3)\nscore raw = limited(context, output, threshold: 7)"
    spec = write_spec(project, provider, body, rubric, judge="biased", rows=5)
    project.run()
    first = project.rows()[-5]["scores"]
    assert (first["cut"]["value"], first["cut"]["label"], first["raw"]["label"]) == (1, "yes", "no")
    assert any("At most 7?" in seen.prompt for seen in provider.requests)
    grounded = evaldsl.rubric(f"{spec}:grounded", "biased", threshold=0.3)
    assert grounded(context="fact 0.", answer="claim 0 is true").label == "yes"


@pytest.mark.parametrize(
    ("scale", "threshold", "message"), [("yes_no", 30, "between 0 and 1"), ("1..5", 3, "two points")]
)
def test_a_threshold_must_part_two_points(project, provider, scale, threshold, message):
    body = f"score cut = grounded(context, output, threshold: {threshold})"
    write_spec(project, provider, body, specs.RUBRIC.replace("yes_no", scale))
    assert message in project.cli("check", "spec.eval").said
