from itertools import combinations, permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaldsl.core.values import Missing, Unscored
from tests.support.functions import call


def called(calls, expected, ordered=False, only=False, arguments="exact"):
    return call("called", calls, expected, ordered, only, arguments)


def tool(arguments, name="a"):
    return {"name": name, "arguments": arguments}


CALLS = st.builds(tool, st.dictionaries(st.sampled_from("xy"), st.integers(0, 1)), st.sampled_from("aaab"))


@settings(max_examples=600)
@given(
    st.lists(CALLS, max_size=5),
    st.lists(CALLS | st.sampled_from("ab"), max_size=4),
    st.booleans(),
    st.booleans(),
    st.sampled_from(["exact", "partial", "ignore"]),
)
def test_it_agrees_with_brute_force(calls, expected, ordered, only, arguments):
    def fits(made, wanted):
        if isinstance(wanted, str):
            return made["name"] == wanted
        given, asked = made["arguments"].items(), wanted["arguments"].items()
        agree = {"exact": given == asked, "partial": given >= asked, "ignore": True}[arguments]
        return made["name"] == wanted["name"] and agree

    choices = (combinations if ordered else permutations)(calls, len(expected))
    paired = any(all(map(fits, chosen, expected)) for chosen in choices)
    assert called(calls, expected, ordered, only, arguments) is (paired and (not only or len(calls) == len(expected)))


@settings(max_examples=400)
@given(st.lists(st.sets(st.integers(0, 5), min_size=1, max_size=3), min_size=3, max_size=6))
def test_any_graph_is_matched_as_by_brute_force(graph):
    calls = [tool({str(want): 1 for want, edges in enumerate(graph) if at in edges}) for at in range(6)]
    expected = [tool({str(want): 1}) for want in range(len(graph))]
    paired = any(all(map(set.__contains__, graph, chosen)) for chosen in permutations(range(6), len(graph)))
    assert called(calls, expected, arguments="partial") is paired


def test_a_name_does_not_take_the_call_that_another_needs():
    assert called([tool({"x": 1}), tool({"x": 2})], ["a", tool({"x": 1})]) is True


@pytest.mark.parametrize(
    ("made", "wanted", "exact", "partial"),
    [
        ({"x": 1}, {"x": 1.0}, True, True),
        ({"x": 1}, {"x": True}, False, False),
        ({"x": [False]}, {"x": [0]}, False, False),
        ({"x": 1}, {"x": "1"}, False, False),
        ({"x": 1, "y": 2}, '{"y": 2, "x": 1}', True, True),
        ('{"x": 1}', {"x": 1}, True, True),
        ({"x": {"y": 1, "z": 2}}, {"x": {"y": 1}}, False, True),
        ({"x": [{"y": 1, "z": 2}]}, {"x": [{"y": 1}]}, False, True),
        ({"x": [1, 2]}, {"x": [1]}, False, False),
        ({"x": [1, 2]}, {"x": [2, 1]}, False, False),
        ({}, {"x": None}, False, False),
        ({"x": None}, {"x": None}, True, True),
        (None, {}, True, True),
        ("", None, True, True),
        ({"x": 1}, None, False, True),
        ('{"x": 1', {}, False, False),
        ({"x": Missing("not found")}, {"x": None}, False, False),
    ],
)
def test_how_arguments_compare(made, wanted, exact, partial):
    results = [called([tool(made)], [tool(wanted)], arguments=mode) for mode in ("exact", "partial", "ignore")]
    assert results == [exact, partial, True]


@pytest.mark.parametrize(
    "expected",
    [
        " a ",
        {"name": "a"},
        ["a", None, ""],
        [{"name": None}, "a"],
        '["a"]',
        '[{"name": "a", "arguments": {"x": 1}}]',
        {"Name": "a", "Arguments": {"x": 1}, "result": "other", "input": {}},
        [{"id": "1", "type": "function", "function": tool('{"x": 1}')}],
    ],
)
def test_the_forms_of_an_expected_call(expected):
    assert called([{**tool({"x": 1}), "result": "no", "error": True}], expected, only=True) is True
    assert called([{"function": tool('{"x": 1}')}], expected) is True
    assert called([tool({"x": 1}, "b")], expected) is False


@pytest.mark.parametrize("expected", [None, "", " ", [None], [tool(None, name=None)]])
def test_a_blank_expectation_skips_the_row(expected):
    assert called([tool({})], expected) is None


@pytest.mark.parametrize("expected", [[], "[]"])
def test_an_empty_list_requires_nothing(expected):
    assert [called(["a"], expected), called(["a"], expected, only=True), called([], expected, only=True)] == [
        True,
        False,
        True,
    ]


@pytest.mark.parametrize(
    "expected",
    [
        *("a, b", "n/a", "None", "-", "a(x=1)", "['a']", 3, [["a"]], [{}], {"tool": "a"}),
        *(tool("{oops"), tool([1]), tool({"x": Missing("not found")}), {"name": "a", "kwargs": {"x": 1}}),
    ],
    ids=str,
)
@pytest.mark.parametrize("calls", [[], [tool({})]])
def test_an_expectation_that_cannot_be_read_is_unscored(calls, expected):
    assert called(calls, expected).reason.startswith("`called` cannot read `expected`")


@pytest.mark.parametrize(
    "calls",
    ["I cannot help.", "", [3], ["a"], [{"name": "a", "args": {}}], [tool(Missing("broken", "unreadable"))]],
    ids=str,
)
def test_calls_that_cannot_be_read_are_unscored(calls):
    result = called(calls, tool({"x": 1}))
    assert isinstance(result, Unscored)
    assert "`calls`" in result.reason


def test_ignored_arguments_are_not_read():
    assert called(["a"], {"name": "a", "kwargs": {"x": 1}}, arguments="ignore") is True


def test_expected_calls_in_a_csv_file(project):
    made = '"[{""name"": ""a"", ""arguments"": {""x"": 1}}]"'
    project.write("data.csv", "made,want\n" + "".join(f"{made},{want}\n" for want in (made, "a", "b", "", "[a")))
    project.run("""
        dataset data { from: "data.csv" }
        target logged { output: made }
        eval main { dataset: data, targets: [logged], score s = called(output, want) }
    """)
    scores = [row["scores"]["s"] for row in project.rows()]
    assert [it["value"] if it["status"] == "ok" else it["status"] for it in scores] == [
        True,
        True,
        False,
        "skipped",
        "unscored",
    ]
