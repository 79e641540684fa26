"""The functions that read an answer agree with a careful reader."""

import pytest

from evaldsl.core.values import Missing
from tests.support.functions import call

NUMBERS = {
    r"\[ \boxed{42} \]": 42, r"\boxed{8{,}000}": 8000, r"\boxed{8,\!000}": 8000, r"\$1\,250": 1250, "8{,}000": 8000,
    r"\boxed{\frac{1}{2}}": 0.5, r"-\dfrac{3}{4}": -0.75, r"\frac{-3}{4}": -0.75, r"\frac12": 0.5, "½": 0.5,
    r"\textbf{12}": 12, r"45^\circ": 45, r"$45^{\circ}$.": 45, r"\boxed{\text{\$18}}": 18, r"\(50\%\)": 50,
    "$$ 7 $$": 7, "１２": 12, "١٢": 12, "১২": 12, "٣٫٥": 3.5, "42。": 42, "‑5": -5, "–5": -5, "1\u2009250": 1250,
    "５０％": 50, "__7__": 7, "\u200f12": 12, "1’250": 1250, r"**\$18**": 18, r"$\boxed{\$1,250.50}$": 1250.5,
}  # fmt: skip


@pytest.mark.parametrize("text", NUMBERS)
def test_number(text):
    assert call("number", text) == NUMBERS[text]


@pytest.mark.parametrize(
    "text",
    ["10²", "1½", r"2\frac{1}{2}", r"\frac{1}{2}3", r"\sqrt{4}", r"2\pi", r"5\text{ million}", r"\frac{1+1}{2}", "3–4",
     "2^{3}", r"\boxed{3}\boxed{4}", "$3$$4$", "1{,}5", "18…", r"\frac{1}{0}"],
)  # fmt: skip
def test_what_is_not_one_number(text):
    assert isinstance(call("number", text), Missing)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        *[(it, "B") for it in ("$B$", r"\boxed{B}", r"\text{B}", "Ｂ", r"$\boxed{\textbf{(B)}}$")],
        ("İSTANBUL", "istanbul"), (r"\frac{1}{2}", "1/2"), ("[2, 5)", r"\left[2,5\right)"), ("(2, 5)", "2, 5"),
        ("It was 1969!", "it was 1969"), ("A T-shirt", "t-shirt"), ("Once Upon A Time", "once upon a time"),
        ("A cat", "cat"), ("١٢", "12"), ("A B", "a, b"), ("a U.S. state", "US state"), ("$5 or $6", "$5 or $6."),
    ],
)  # fmt: skip
def test_same(a, b):
    assert call("same", a, b) is call("same", b, a) is True


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("A B", "B"), ("a b", "b"), ("[2,5)", "(2,5]"), ("[2,5]", "(2,5)"), ("5!", "5"), ("‑5", "5"), ("10²", "102"),
        (r"\frac{1}{23}", r"\frac{12}{3}"), ("2(3+4)", "23+4"), ("(1+2)*3", "1+2*3"), ("$5", "5"), ("1½", "11/2"),
        ("vitamin A deficiency", "vitamin deficiency"), (r"\sqrt{2}", "2"),
    ],
)  # fmt: skip
def test_not_same(a, b):
    assert call("same", a, b) is call("same", b, a) is False


@pytest.mark.parametrize(
    ("a", "b"), [("cafe\u0301", "café"), ("well\u2011known", "well-known"), ("10\u202fkm", "10 km"), ("a\u200bb", "ab")]
)
@pytest.mark.parametrize("name", ["contains", "token_f1", "rouge_l", "edit_similarity", "bleu", "chrf"])
def test_texts_that_look_identical_match(name, a, b):
    assert call(name, a, b) == call(name, b, a) == 1


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("contains", ["I can’t", "can't"], True),
        ("contains", ["İstanbul'da", "istanbul", True], True),
        ("contains", ["it's", "’"], False),
        ("contains", ["10²", "102"], False),
        ("contains", [["cafe\u0301"], "café"], True),
        ("token_f1", ["“Paris”", "Paris"], 1),
        ("token_f1", ["दिल्ली।", "दिल्ली"], 1),
        ("token_f1", ["", "A"], 0),
        ("token_f1", ["the", "A"], 0),
        ("token_f1", ["(a)", "A"], 1),
        ("token_f1", ["-", "+"], 0),
        ("token_f1", ["พรุ่งนี้ฝนตกหนัก", "วันนี้ฝนตกหนัก"], 16 / 21),
    ],
)
def test_results(name, arguments, expected):
    assert call(name, *arguments) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('As [1] says: {"a": "]"} (see [2, 3] and [a link](x)).', {"a": "]"}),
        ('For {name} in [0, 1): {"a": 1}', {"a": 1}),
        ("From [1], the primes are [2, 3].", [2, 3]),
        ('In the form {"a": ...}: {"a": 1}', {"a": 1}),
        ('{"a": 1}, that is {"a":1}', {"a": 1}),
        ('[Note] ["x"]', ["x"]),
        *[(it, None) for it in ('{"a": 1} or {"a": 2}', "See [1] and [2].", '{"a": 1} no: {"a": }', "[1, 2,] see [1]")],
        *[(it, None) for it in ('[{"a": 1}, {"a": 2', '{"a": {"b": 1},}', '{"a": 1}, "b": 2}', "{'a': [1]} [2]")],
    ],
)
def test_json_among_other_brackets(text, expected):
    found = call("json", text)
    assert isinstance(found, Missing) if expected is None else found == expected


CITIES = {"A": "Rome", "B": "New York", "C": "York", "D": "None of the above"}
PICKS = {
    "B": ["B", "b", "(B)", "**B.**", "B) New York", "Ｂ", r"So $\boxed{\text{B}}$", "new york", "<answer>B</answer>",
          "The answer is B because A is wrong.", "Answer: A\nWait, no.\n**Final answer:** B", "答案是B。",
          "I'd go with B",
          "A is wrong. B is correct.", "A good guess would be New York.", "A. Rome: no\nB. New York: yes\nAnswer:\nB",
          '{"answer": "B"}', "The correct option is (b).", "Rome is older.\n\nB", "Answer: B, and A is wrong",
          "The answer is B. A wrong answer is C.", "B. It is larger than Rome.", "It must be option B.",
          "The answer is B\nA, C and D are wrong."],
    "A": ["A", "The answer is A because it is old.", "Answer: A\n\nB is wrong.", "Answer: Rome", "a."],
    "C": ["York", "The answer is York."],
    "D": ["None of the above."],
    None: ["", "E", "A or B", "The answer is A or B.", "Answer: A, B", "Answer: (A) and (C)", "It is not Rome.", "A B",
           "The answer is a city.", "A city in Europe", "I cannot answer.", "A. Rome\nB. New York\nC. York",
           "The answer is not B.", "Take vitamin C", "Rome or York", "Both are in the U.S.A.", "Answer: Dublin",
           "Option A is incorrect.", "Answer: B\nNo, the answer is A or C", "Answer: B\nNo, the answer is E."],
}  # fmt: skip


@pytest.mark.parametrize(("text", "expected"), [(text, key) for key, texts in PICKS.items() for text in texts])
def test_choice(text, expected):
    found = call("choice", text, CITIES)
    assert isinstance(found, Missing) if expected is None else found == expected


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("Yes, there is no doubt.", ["yes", "no"], "yes"),
        ("I would say no.", ["yes", "no"], "no"),
        ("I would say yes.", ["yes", "no"], "yes"),
        ("The answer is 12.5", [12, 12.5, 2], 12.5),
        ("Answer: C", [12, 12.5, 2], 2),
        ("Answer: -2", [2, -2], -2),
        ("Answer: 1,000", [1, 1000], 1000),
        ("Answer: C++", ["Go", "C++", "C"], "C++"),
        ("Answer: B", ["A", "AB", "B", "O"], "B"),
        ("Answer: A and B", ["x", "y", "A and B"], "A and B"),
        ("C", ["xx", None, "zz"], "zz"),
        ("Oslo", ["A. Rome", "B. Oslo"], "B. Oslo"),
        ("answer: b", ["(A)", "(B)"], "(B)"),
        ("I think it is not spam", ["spam", "not spam"], "not spam"),
    ],
)
def test_choice_gives_the_option_as_listed(text, options, expected):
    assert call("choice", text, options) == expected


@pytest.mark.parametrize(
    "unit", ["answer: ", "answer: (", "\\boxed{", "$a ", "[1] ", '{"', "A\n", " ", "[(", "*", "but ", "no, "]
)
def test_long_repetitive_text_finishes(unit):
    text = unit * (60_000 // len(unit)) + "x"
    assert isinstance(call("choice", text, ["Y", "Z"]), Missing)
    assert call("same", text, "y") is False
    assert call("fields_match", text, {"a": 1}) == 0


def test_fields_match():
    expected = {"name": "Ann Lee", "total": 1250, "paid": True, "zip": "007", "to": {"city": "Oslo", "floor": 2}}
    expected |= {"tags": ["a", "b"], "fax": None, "note": None, "mail": "a.b@x.org"}
    output = {"Name": " ann  lee", "total": "$1,250", "paid": "yes", "zip": "7", "to": {"city": "Oslo"}, "more": 1}
    output |= {"tags": ["b", "a"], "note": "made up", "mail": "ab@x.org"}
    share = call("fields_match", output, expected)
    assert [name for name, matched in share.fields.items() if matched] == ["name", "total", "paid", "to.city", "fax"]
    assert share == 5 / 10
    assert call("fields_match", "I cannot say.", {"fax": None}) == 0
    assert call("fields_match", output, {}) is None
    assert call("fields_match", output, "n/a").cause == "bad data"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I first thought the answer is A, but actually it's C.", None),
        ("Many people think the answer is A. However, C is correct.", None),
        ("The answer is A, or possibly B.", None),
        ("The answer is A (or B).", None),
        ("The answer is A. Or maybe B.", None),
        ("The answer is A. However, C is correct.", None),
        ("The answer is A, but it could also be B.", None),
        ("A. Wait, no, C.", None),
        ("The answer is A. No, that's wrong.", None),
        ("You might think the correct answer is A.", None),
        ("None of the options. Rome is too small.", None),
        ("We can rule out Rome.", None),
        ("Answer: C\nWhy the others fail:\nAnswer A: Rome is in Italy.", "C"),
        ("Answer: C\nAnswer A is wrong, and so is B.", "C"),
        ("Answer: A\nLet me check again.\nAnswer C", "C"),
        ("It is the capital of France.\nAnswer C: Paris is on the Seine.", "C"),
        ("Answer: C. Many people think the answer is A.", "C"),
        ("I first thought the answer is A. The final answer is C.", "C"),
        ("I thought the answer is C, and indeed C is correct.", "C"),
        ("I thought about it and the answer is C.", "C"),
        ("I think the answer is C.", "C"),
        ("The answer is C, but A is close.", "C"),
        ("The answer is C. However, A is correct for Italy.", "C"),
        ("The answer is C. If it asked about Italy, it would be A.", "C"),
        ("The false statement? Answer: C. A is correct. B is correct.", "C"),
        ("The answer is C, not A or B.", "C"),
    ],
)
def test_choice_never_picks_an_option_that_the_reply_rejects(text, expected):
    found = call("choice", text, {"A": "Rome", "B": "Oslo", "C": "Paris"})
    assert isinstance(found, Missing) if expected is None else found == expected


@pytest.mark.parametrize(
    ("output", "expected", "share"),
    [
        ({"error": "timeout"}, {"total": 5, "vat": None, "iban": None, "po": None}, 0),
        ({"error": "timeout"}, {"vat": None, "to": {"city": None}}, 0),
        ({}, {"total": 5, "vat": None}, 0),
        ({}, {"vat": None, "to": {"city": None}}, 1),
        ({"Total": 5}, {"total": 5, "vat": None, "to": {"city": None}}, 1),
        ({"total": 6}, {"total": 5, "vat": None}, 0.5),
        ({"total": 5, "to": {"error": "timeout"}}, {"total": 5, "to": {"city": None}}, 0.5),
        ({"total": 5, "to": "unknown"}, {"total": 5, "to": {"city": None}}, 0.5),
    ],
)
def test_a_record_with_none_of_the_expected_fields_matches_none(output, expected, share):
    assert call("fields_match", output, expected) == share
