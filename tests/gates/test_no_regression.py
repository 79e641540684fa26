"""The three results of `no_regression`, and the directions that it tests."""

import pytest

from tests.support.provider import Answer
from tests.support.results import paired, write_spec

BOTH = ["old", "new"]
GATE = "require no_regression()"


@pytest.mark.parametrize(
    ("rows", "body", "code", "blockers"),
    [
        (paired(both=20), "", 0, set()),
        (paired(both=8), "", 3, {"inconclusive"}),
        (paired(both=15, fell=5), "", 3, {"inconclusive"}),
        (paired(both=95, fell=5), "", 0, set()),
        (paired(both=85, fell=15), "", 1, set()),
        (paired(both=85, rose=15), "", 3, {"no-direction"}),
        (paired(both=85, rose=15), "higher_is_better: [s]", 0, set()),
        (paired(both=85, rose=15), "lower_is_better: [s]", 1, set()),
        (paired(both=100), "metric longest = max(s)", 3, {"untested"}),
    ],
)
def test_it_fails_passes_or_is_not_shown(project, rows, body, code, blockers):
    write_spec(project, f"score s = output == 1\n{body}\n{GATE}", rows, BOTH)
    ran = project.run()
    assert (ran.code, ran.notices("blocker")) == (code, blockers)


@pytest.mark.parametrize(("fell", "code"), [(1, 0), (9, 1)])
def test_a_small_slice_counts_only_when_it_clearly_fell(project, fell, code):
    rows = [row | {"topic": "rare"} for row in paired(both=9 - fell, fell=fell)]
    rows += [row | {"topic": "usual"} for row in paired(both=200, rose=fell)]
    write_spec(project, f"metric m = mean(output) by topic\nhigher_is_better: [m]\n{GATE}", rows, BOTH)
    assert project.run().code == code


@pytest.mark.parametrize(
    ("figure", "better"),
    [
        ("score s = output == gold", "higher"),
        ("score s = output != gold", "lower"),
        ("score s = not same(output, gold)", "lower"),
        ("score s = token_f1(output, gold)", "higher"),
        ("score s = is_json(output)", "higher"),
        ("metric s = count(output != gold)", "lower"),
        ("metric s = kappa(output, gold)", "higher"),
        ('score s = contains(output, "sorry")', None),
        ('score s = output == "no"', None),
    ],
)
def test_directions_are_inferred(project, figure, better):
    write_spec(project, figure, [{"bot": "yes", "gold": "yes"}, {"bot": "no", "gold": "no"}], ["bot"])
    assert project.run().json["evals"]["main"]["definitions"]["s"]["better"] == better


@pytest.mark.parametrize(("wins", "code"), [(50, 0), (20, 1)])
def test_a_pairwise_score_is_tested_against_a_tie(project, provider, wins, code):
    provider.answer = lambda seen: "<verdict>" + ("first" if "WINS" in seen.prompt else "second") + "</verdict>"
    head = f"""
        model grader {{ id: "openai/judge", backend: "direct", base_url: "{provider.url}" }}
        scale choice {{ first = 1, second = 0 }}
        rubric prefers(a, b) {{ scale: choice, criteria: "Which is better?" }}
    """
    rows = [{"old": f"old {number}", "new": "WINS" if number < wins else "loses"} for number in range(100)]
    write_spec(project, f"judge: grader\nscore s = prefers(output, baseline.output)\n{GATE}", rows, BOTH, head=head)
    assert project.run().code == code


@pytest.mark.parametrize(("tokens", "margin", "code"), [(110, "", 0), (150, "", 1), (110, "margin: 0", 1)])
def test_resources_have_a_margin_unless_one_is_set(project, provider, tokens, margin, code):
    provider.answer = lambda seen: Answer("ok", usage=(tokens if "new" in seen.prompt else 100, 1))
    rows = ", ".join(f'{{ q: "{number}" }}' for number in range(40))
    ran = project.run(f"""
        model m {{ id: "openai/m", backend: "direct", base_url: "{provider.url}" }}
        dataset d {{ rows: [{rows}] }}
        target old {{ model: m, user: q }}
        target new {{ model: m, user: "new {{{{ q }}}}" }}
        eval e {{ dataset: d, targets: [old, new], metric used = mean(tokens), require no_regression({margin}) }}
    """)
    assert ran.code == code
