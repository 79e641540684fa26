"""Templates and expressions that would loop or grow without bound. The sizes are such that only a refusal can pass."""

import pytest

from evaldsl.compiler.evaluation import bounds
from evaldsl.compiler.evaluation.templates import parse_template
from evaldsl.core.values import Unscored
from tests.support.libraries import folder, spec

HUGE = 10**15
BIG = "x" * 1_000_000
LOOPS = "{% for a in text %}" * 8 + "{% endfor %}" * 8


@pytest.mark.parametrize(
    "template",
    [
        LOOPS,
        "{% for a in text %}{{ big }}{% endfor %}",
        "{% set b %}{% for a in text %}{{ big }}{% endfor %}{% endset %}",
        "{{ big }}" * 11,
        f"{{{{ text * {HUGE} }}}}",
        f"{{{{ {HUGE} * [text] }}}}",
        "{{ 9 ** (9 ** 99) }}",
        "{% set n = 99 %}" + "{% set n = n * n %}" * 60,
        "{% set a = text %}" + "{% set a = a + a %}" * 60,
        "{% set a = text %}" + "{% set a = a ~ a %}" * 60,
        "{% set a = big %}" + "{% set a = [a, a] %}" * 60 + "{{ a }}",
        "{% set a = big %}" + "{% set a = {'a': a, 'b': a} %}" * 60 + "{{ a }}",
        f"{{{{ '%{HUGE}s' % text }}}}",
        f"{{{{ '%*s' % ({HUGE}, text) }}}}",
        f"{{{{ '%(a){HUGE}s' | format(a=1) }}}}",
        f"{{{{ text | center({HUGE}) }}}}",
        f"{{{{ [text] | map('center', width={HUGE}) | first }}}}",
        f"{{{{ text | indent({HUGE}) }}}}",
        "{{ big | replace('x', big) }}",
        "{{ big | replace('', big) }}",
        "{{ text" + " | replace('x', text)" * 30 + " }}",
        "{{ big | join(big) }}",
        "{{ big | wordwrap(1, wrapstring=big) }}",
        f"{{{{ text | batch({HUGE}, 'x') | first }}}}",
        f"{{{{ text | slice({HUGE}) | first }}}}",
        f"{{{{ 1.5 | round({HUGE}, 'ceil') }}}}",
        "{% for a in text %}{% for b in text %}{{ big | upper | length }}{% endfor %}{% endfor %}",
    ],
)
def test_a_runaway_template_fails(template):
    rendered = parse_template(template).render({"text": "x" * 100, "big": BIG})
    assert isinstance(rendered, Unscored)
    assert rendered.cause == "over the limit", rendered.reason


def test_slow_steps_that_build_nothing_run_out_of_time(monkeypatch):
    monkeypatch.setattr(bounds, "MAX_SECONDS", 0.05)
    template = parse_template("{% for a in big[:90000] %}{{ 'xy' in big }}{% endfor %}")
    assert "seconds" in template.render({"big": BIG}).reason


def test_a_test_for_even_numbers_does_not_format_text():
    assert "bad operand" in parse_template("{{ '%9d' is even }}").render({}).reason


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{ 2 ** 10 }} {{ 7 % 4 }} {{ '-' * 3 }} {{ 2 * 1.5 }} {{ 4 is even }}", "1024 3 --- 3.0 true"),
        ("{{ '%05d' % 7 }} {{ '%s of %.1f' | format(1, 2) }}", "00007 1 of 2.0"),
        ("{{ 'a' ~ items ~ 1 }}", 'a["b", "a"]1'),
        ("{% for k, v in {'a': 1} | items %}{{ k }}={{ v }}{% endfor %}", "a=1"),
        ("{% for x in items | sort %}{{ x }}{{ loop.length }}{{ ',' if not loop.last }}{% endfor %}", "a2,b2"),
        ("{{ items | map('upper') | join('-') }} {{ 'a\nb' | indent(2) }}", "B-A a\n  b"),
        ("{{ 'aa' | replace('a', 'b', 1) }} {{ ' a ' | trim }} {{ 'a b' | wordwrap(1) }}", "ba a a\nb"),
        ("{% for x in absent %}x{% else %}none{% endfor %}{{ absent | default('!') }}", "none!"),
        ("{{ big | trim | wordwrap(80) | length > 0 }}", "true"),
    ],
)
def test_ordinary_templates_are_unaffected(template, expected):
    assert parse_template(template).render({"items": ["b", "a"], "big": "word " * 20_000}) == expected


def test_the_limit_of_turns_is_exact_and_starts_anew():
    template = parse_template("{% for a in text %}{% endfor %}ok")
    assert template.render({"text": "x" * (bounds.MAX_TURNS + 1)}).cause == "over the limit"
    assert template.render({"text": "x" * bounds.MAX_TURNS}) == "ok"


HUNDRED = f'let xs = {list(range(100))}\nlet x = "{"x" * 100}"\n'
BIG_CONSTANT = HUNDRED + 'let big = replace(replace(x, "x", x), "x", x)\n'


def chain(step):
    return 'let a0 = "xxxx"\n' + "\n".join(f"let a{n + 1} = {step.replace('@', f'a{n}')}" for n in range(35))


@pytest.mark.parametrize(
    "text",
    [
        chain("@ + @"),
        chain("[@, @]"),
        chain('replace(@, "x", @)'),
        chain("join([@, @, @], @)"),
        HUNDRED + "let y = " + "[" * 6 + "0" + " for a in xs]" * 6,
        HUNDRED + "let y = " + "[0 for a in xs if len(" * 6 + "[a]" + ") < 0]" * 6,
        HUNDRED + "let y = " + "[a + a for a in " * 30 + "[[x]]" + "]" * 30,
        BIG_CONSTANT + 'let y = join(split(big, "x"), big)',
        BIG_CONSTANT + "\n".join(f'let y{n} = big + "!{n}"' for n in range(200)),
        BIG_CONSTANT
        + ("scale s 1..200 {" + ",".join(f'{n + 1} "{{{{ big }}}}"' for n in range(200)) + "}\n")
        + 'rubric r(a) { scale: s, criteria: "?" }',
        'rubric r(a) { scale: yes_no, criteria: "{{ a }}' + LOOPS.replace("text", "'0123456789'") + '" }',
    ],
)
def test_a_runaway_in_a_library_is_refused_before_any_call(project, text):
    project.write("acme/tone.eval", text)
    app = folder(project, "app")
    app.cli("lib", "add", "acme", "../acme")
    app.write("spec.eval", spec(score="1"))
    ran = app.cli("check")
    assert ran.code == 2
    assert "the limit of" in ran.said
    assert "acme/tone.eval:" in ran.said


@pytest.mark.parametrize(
    "declaration",
    [
        'prompt p(text) { user: "' + LOOPS + '" }',
        'prompt p(text) { user: "?", extract: ' + "replace(" * 9 + "reply" + ', "x", reply)' * 9 + " }",
        'prompt p(text) { user: "?", extract: text([reply' + ", big" * 20 + "]) }",
    ],
)
def test_one_that_only_a_row_sets_off_leaves_the_row_unscored(project, provider, declaration):
    provider.answer = "x" * 100
    project.write("acme/tone.eval", f'let big = "{BIG}"\n{declaration}')
    app = folder(project, "app")
    app.cli("lib", "add", "acme", "../acme")
    assert app.run(spec(provider.url, score="len(tone.p(answer))")).code == 3
    assert "exceeds the limit of" in app.rows()[0]["scores"]["s"]["reason"]
