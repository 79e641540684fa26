import json
import math
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaldsl.core.signatures import REQUIRED, Kind
from evaldsl.core.values import YES_NO, DecimalComma, Missing, Spelled, Unscored, Verdict, to_text
from evaldsl.functions import FUNCTIONS
from tests.support.functions import call

GONE = Missing("not there")
YES, ABSTAINED = Verdict(1, "yes", "", YES_NO, ()), Verdict(None, "unsure", "", YES_NO, ())
ORDINARY = {Kind.LIST: [1], Kind.NUMBER: 1, Kind.TRUTH: False}
SLOTS = [(name, at) for name, function in FUNCTIONS.items() for at in range(len(function.signature.parameters))]


class Pending(Unscored):
    pass


def call_with(name, at, value):
    values = [ORDINARY.get(p.kind, "1") if p.default is REQUIRED else p.default for p in parameters(name)]
    values[at] = value
    return call(name, *values)


def parameters(name):
    return FUNCTIONS[name].signature.parameters


@pytest.mark.parametrize(("name", "at"), SLOTS)
def test_absent_values_follow_one_rule_in_every_argument(name, at):
    pending = Pending("later")
    assert call_with(name, at, pending) is pending
    assert call_with(name, at, [None, {"deep": [pending]}]) is pending
    assert call_with(name, at, GONE) is (False if FUNCTIONS[name].signature.returns is Kind.TRUTH else GONE)
    if parameters(name)[at].default is not None:
        assert call_with(name, at, None) is None
        assert call_with(name, at, ABSTAINED) is None


def test_a_failure_outranks_none_and_none_outranks_missing():
    failure = Unscored("failed")
    assert call("replace", GONE, None, failure) is failure
    assert call("same", GONE, None) is None
    assert call("close", "many", None) is None


def test_arguments_are_converted_to_the_kind_needed():
    assert call("upper", {"a": [True]}) == '{"A": [TRUE]}'
    assert call("ends_with", Spelled("1.50"), 50) is True
    assert call("close", "2,125", 2125) is True
    assert call("close", YES, "yes") is True
    assert call("contains", "A", "a", "true") is True


def test_a_wrong_kind_is_unscored_and_says_which_argument():
    assert call("close", "many", 1).reason.startswith('the argument `a` of `close` is "many"')
    assert "`split`" in call("mean", "1, 2").reason
    assert call("mean", [1, "n/a"]).reason.startswith('an item given to `mean` is "n/a"')
    assert call("sum", [10**400, 0.5]).cause == "too large"
    assert call("split", "abc", "").cause == "bad argument"


def test_signatures_come_from_the_annotations():
    assert str(FUNCTIONS["contains"].signature) == "contains(text, part, ignore_case: false)"
    assert [p.kind for p in parameters("find")] == [Kind.TEXT, Kind.PATTERN]
    assert FUNCTIONS["find_all"].signature.returns is Kind.LIST
    assert FUNCTIONS["mean"].signature.returns is Kind.NUMBER


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_examples_in_the_docs_are_true(name):
    examples = re.findall(rf"`{name}\(([^`]*)\)` is `([^`]*)`", " ".join(FUNCTIONS[name].signature.doc.split()))
    assert examples
    for arguments, expected in examples:
        spelt = re.sub(r"'([^']*)'", lambda raw: json.dumps(raw[1]), arguments).replace("ignore_case: ", "")
        result = call(name, *json.loads(f"[{spelt}]".replace("none", "null")))
        assert result == json.loads(expected.replace("none", "null"))


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=12) | st.sampled_from([GONE, YES])
VALUES = st.recursive(SCALARS, lambda v: st.lists(v, max_size=3) | st.dictionaries(st.text(max_size=3), v, max_size=2))


@given(st.lists(VALUES, min_size=5, max_size=5))
def test_no_values_make_a_function_raise(values):
    for name, function in FUNCTIONS.items():
        result = function.call(*values[: len(parameters(name))])
        if function.signature.returns is Kind.TRUTH:
            assert result is None or isinstance(result, bool | Unscored)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *[(text, 18) for text in ("18", " 18. ", "$18", "$ 18.", "18 €", "**18**", r"\$18", r"$\boxed{18}$", "18%")],
        ("2,125", 2125),
        ("$1,234.50", 1234.5),
        ("-$5", -5),
        ("$-5", -5),
        ("−5", -5),
        (".5", 0.5),
        ("-3/4", -0.75),
        ("1e3", 1000),
        (DecimalComma("1.234,5"), 1234.5),
        (True, 1),
    ],
)
def test_number_reads_what_people_write(text, expected):
    assert call("number", text) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("", "n/a", "no", "2 million", "5k", "3 or 4", "3-4", "1,5", "1.2.3", "(5)", "1 1/2", "1/0", "12/25/2026"),
        *("NaN", "1e999", "--5", "18...", "€1.250", "1,250 €", "2*3", "<5", "9" * 5000, [1]),
    ],
    ids=lambda text: str(text)[:12],
)
def test_number_never_guesses(text):
    assert isinstance(call("number", text), Missing)


def test_a_decimal_comma_survives_trimming():
    assert call("number", call("trim", DecimalComma(" 1,234 "))) == 1.234


def test_number_and_find_give_the_published_gsm8k_flags(public_data):
    rows = [json.loads(line) for line in (public_data / "gsm8k_four_systems.jsonl").read_text().splitlines()]
    for system, expected in {"ft_6b": 286, "ver_6b": 515, "ft_175b": 458, "ver_175b": 742}.items():
        answers = [call("number", call("find", row[f"{system}_output"], r"(?s).*A: (.*)")) for row in rows]
        assert sum(got == call("number", row["answer"]) for got, row in zip(answers, rows, strict=True)) == expected


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("len", [[1, None]], 2),
        ("len", [120], 3),
        ("words", ["  two\nwords "], 2),
        ("words", ["你好，世界 ok"], 5),
        ("join", [["a", None, YES], ", "], "a, 1"),
        ("join", [["a", GONE], ", "], GONE),
        ("lines", ["a\r\n \rb\n"], ["a", "b"]),
        ("lines", [""], []),
        ("tag", ["In <answer> tags: <Answer id='1'>\na < b\n</ANSWER>", "answer"], "a < b"),
        ("tag", ["<a>draft</a> <ab>other</ab> <a>final</a>", "a"], "final"),
        ("tag", ["<a></a>", "a"], ""),
        ("find", ["x 12 y 3", r"\d+"], "12"),
        ("find", ["b", "(a)|(b)"], "b"),
        ("find_all", ["a=1 b=2", r"(\w)=(\d)"], ["a", "b"]),
        ("find_all", ["none here", r"\d"], []),
        ("json", ['Use [this]:\n```json\n{"a": "```"}\n```\nDone [1].'], {"a": "```"}),
        ("json", ["```python\nx = {}\n```\n```\n[1]\n```"], [1]),
        ("json", ['```json {"a": 1}```'], {"a": 1}),
        ("json", [{"a": [1]}], {"a": [1]}),
        ("contains", [["ab", "c"], "a"], False),
        ("contains", [["007", 2], 7], True),
        ("contains", [["007"], "7"], False),
        ("contains", [[{"a": 1}], {"a": 1}], True),
        ("contains", ["STRASSE", "straße", True], True),
        ("contains_any", ["abc", [GONE]], False),
        ("contains_all", ["abc", ["a", None]], True),
        ("contains_any", ["abc", [None]], None),
        ("contains_all", [["x", "y"], ["Y"], True], True),
        ("close", [1.01, 1], True),
        ("close", [1.0101, 1], False),
        ("close", [1e-300, 0, 0], False),
        ("mean", [[YES, ABSTAINED, "0", False]], 1 / 3),
        ("mean", [[1, GONE]], GONE),
        ("sum", [[0.1] * 10], 1),
        ("max", [["9", "10"]], 10),
        ("all", [[YES, "pass", 2]], True),
        ("all", [[True, GONE]], False),
        ("all", [[False, None]], False),
        ("all", [[None, True]], True),
        ("all", [[None, None]], None),
        ("any", [[None, False]], False),
        ("any", [[None]], None),
        ("any", [["no", 0, GONE]], False),
    ],
)
def test_results(name, arguments, expected):
    assert call(name, *arguments) == expected


@pytest.mark.parametrize(
    ("name", "arguments", "reason"),
    [
        ("tag", ["plain", "answer"], 'no `<answer>` tag in "plain"'),
        ("tag", ["<answer>4", "answer"], "max_tokens"),
        ("find", ["plain", r"A: (\d)"], r"'A: (\d)' finds nothing"),
        ("json", ["plain"], "contains no JSON"),
        ("json", ['{"a": [1], "b": '], "not valid JSON"),
        ("json", ['{"a": NaN}'], "NaN"),
        ("json", ["[" * 100_000], "not valid JSON"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_extraction_that_finds_nothing_says_why(name, arguments, reason):
    result = call(name, *arguments)
    assert isinstance(result, Missing)
    assert reason in result.reason


def test_json_keeps_the_spelling_of_numbers():
    assert to_text(call("json", '{"price": 1.50}')) == '{"price": 1.50}'


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("The  Eiffel Tower.", "eiffel tower"),
        ("**Paris**", "`paris`"),
        ("1,000", "1000"),
        ("18.", 18),
        ("COVID-19", "covid 19"),
        ("−5", "-5"),
        ("(A)", "a"),
        ("don’t", "dont"),
        ("cafe\u0301", "café"),
        ("1, 2", "1 2"),
        ("北京。", "北京"),
    ],
)
def test_same(a, b):
    assert call("same", a, b) is True


@pytest.mark.parametrize(
    ("a", "b"),
    [
        *[("15", other) for other in ("-15", "1.5", "1,5", ".15", "1/5", "1 5", "1-5", "15%", "1:5")],
        ("x = -1", "x = 1"),
        ("3 -4", "3 4"),
        ("A", "the"),
        ("A", ""),
        ("vitamin A", "vitamin"),
        ("C++", "C"),
        ("C#", "C"),
        ("B-", "B"),
        ("a < b", "a > b"),
        ("$5", "€5"),
        ("?", "!"),
        ("की", "का"),
    ],
)
def test_not_same(a, b):
    assert call("same", a, b) is False


@pytest.mark.parametrize("unit", ["<a>", "<a ", "</a>", "<", " ", "```\n", "1,", "1 ", "the ", "{", "*"])
def test_hostile_text_of_half_a_megabyte_finishes(unit):
    text = unit * (500_000 // len(unit)) + "x"
    assert isinstance(call("tag", text, "a"), Missing)
    assert isinstance(call("number", text), Missing)
    assert isinstance(call("json", text[-200_000:]), Missing)
    assert call("same", text[-100_000:], "y") is False


def test_no_sum_is_silently_infinite():
    assert isinstance(call("sum", [1e308, 1e308]), Unscored)
    assert isinstance(call("mean", [math.inf, -math.inf]), Unscored)


def test_heavy_libraries_wait_for_first_use():
    heavy = "{'regex', 'jsonschema', 'sacrebleu', 'rapidfuzz', 'numpy'}"
    code = f"import sys, evaldsl.functions, evaldsl.judging; print({heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
