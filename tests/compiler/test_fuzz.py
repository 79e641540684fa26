"""Any bytes give a result or a diagnostic, never a traceback or a hang."""

from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaldsl.compiler.plan import check_spec
from evaldsl.core.errors import EvaldslError
from evaldsl.syntax.tokens import scan
from tests.support.project import Project

SPEC = '''
let tone = "kind" + env("EVALDSL_TONE", "")
model m { id: "openai/x", temperature: 0, price: { input: 1, output: 2 }, headers: { a: secret("K") } }
dataset d { rows: [{ q: "Why?", n: 1, xs: [1, 2] }], key: "q", cluster: "q", where: n > 0 }
target t { model: [m], system: """Be {{ tone }}""", user: "{{ q }}", extract: tag(reply, "a") or reply }
target u { http: "http://localhost/{{ q }}", body: { q: q }, cache: true }
target v { command: ["./bot", q], stdin: row }
scale s { good = 1 "Meets {{ a }}", "not good" = 0, unsure = none }
scale f 1..5 { 1 "Poor" }
rubric r(a, b: 1) { scale: s, criteria: "Good?", reply: tags(reasoning: none), swap: [a, b],
  examples: [{ a: "x", verdict: "good" }] }
rubric r2 extends r { scale: f, examples: [] }
prompt p(a) { user: "{{ a }}", extract: lines(reply) }
eval e {
  dataset: d, targets: [t, u, v], judge: m, repeats: 2, labels: "labels.jsonl"
  let claims = p(output)
  score a = mean([r(c, samples: 2).unit for c in claims if not c in ["x"] for w in xs[1:n]])
  score b = fallback(r2(output, baseline.output), -1) if xs[0] >= 1 else none
  metric c = (mean(a) + pass_any(b, 2)) / 2 where n == 1 by [q]
  metric k = kappa(b, labelled.b, weights: "linear") - alpha([a, n]) * f1(q, n, positive: "x")
  require c["Why?"].change.low >= 0 and a.n > 1
}
'''
TOKENS = [token.text for token in scan(SPEC)]
WORDS = sorted({*TOKENS, '"', "'", '"""', "\\", "\0", "é", "{{", "#", "use", "as", "function", "1e999", "[]", "{}"})
VALUES = ["none", "true", "-1", "0.5", '""', '"{{"', '"x"', "[]", "[none]", "{}", "[{}]", "m", "q", "row", "r", "a.b"]


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    path = Path(tmp_path_factory.mktemp("fuzz")) / "spec.eval"

    def checked(data):
        path.write_bytes(data if isinstance(data, bytes) else data.encode(errors="replace"))
        with suppress(EvaldslError):
            found = check_spec(path)
            assert all(f":{it.line}:{it.column}: " in str(it) for it in found)
            return found

    return checked


def test_the_spec_that_is_mutated_is_sound(check):
    assert check(SPEC) == []
    assert check(" ".join(TOKENS)) == []


@given(st.binary(max_size=200) | st.text(max_size=200))
def test_any_bytes(check, data):
    check(data)


@settings(max_examples=300)
@given(st.lists(st.sampled_from(WORDS), max_size=30))
def test_any_tokens(check, words):
    check(" ".join(words))


@pytest.mark.slow
@settings(max_examples=150)
@given(st.randoms(use_true_random=False), st.integers(1, 3))
def test_a_mutated_spec(check, random, edits):
    tokens = list(TOKENS)
    for _ in range(edits):
        at = random.randrange(len(tokens))
        tokens[at : at + random.randrange(2)] = random.choice([[], [random.choice(WORDS)], [random.choice(VALUES)]])
    check(" ".join(tokens))


ATOMS = st.sampled_from(["n", "t", "xs", "o", "z", "row", "1", "0", "-1.5", '"a"', '"2"', "true", "none", "[]", "{}"])
FORMS = ["({} + {})", "({} / {})", "({} < {})", "({} == {})", "({} in {})", "({} and {})", "({} or not {})", "{}[{}]"]
FORMS += ["[{}, {}]", "{{ a: {} }}.a[{}]", "({} if {} else -n)", "[{} for n in {}]", "fallback({}, {})"]
FORMS += ["contains({}, {})", "mean([{}, {}])", "split({}, {})", "close({}, len({}))", "join({}, text({}))"]
EXPRESSIONS = st.recursive(
    ATOMS, lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner), max_leaves=5
)


@pytest.mark.slow
@settings(max_examples=150)
@given(EXPRESSIONS)
def test_any_expression_is_refused_or_runs(tmp_path_factory, expression):
    project = Project(tmp_path_factory.mktemp("run"))
    rows = '[{ n: 1, t: "a", xs: [1, "b"], o: { a: [] }, z: none }, { n: "x", t: 2, xs: {}, o: true }]'
    ran = project.run(
        f"dataset d {{ rows: {rows} }}\n"
        f"eval e {{ dataset: d, let v = {expression}, score s = fallback(len(text(v)), 0), metric m = mean(s) by v }}"
    )
    assert ran.code in (0, 2, 3)
