import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from evaldsl.core.values import Unscored
from evaldsl.functions import cosine
from tests.support.functions import call

WORDS = ["The", "a", "cat", "Cat's", "sat,", "on", "mat.", "3.5", "well-known", "an", "—", "“dog”", "x_y", "\n"]
ENGLISH = st.lists(st.sampled_from(WORDS), max_size=14).map(" ".join)
NAMES = ["token_f1", "edit_similarity", "rouge_l", "bleu", "chrf"]


@given(ENGLISH, ENGLISH)
def test_rouge_l_agrees_with_rouge_score(text, reference):
    expected = RougeScorer(["rougeL"]).score(reference, text)["rougeL"].fmeasure
    assert call("rouge_l", text, reference) == pytest.approx(expected)


@given(ENGLISH, ENGLISH)
def test_bleu_and_chrf_agree_with_sacrebleu(text, reference):
    assert call("bleu", text, reference) == pytest.approx(sacrebleu.sentence_bleu(text, [reference]).score / 100)
    assert call("chrf", text, reference) == pytest.approx(sacrebleu.sentence_chrf(text, [reference]).score / 100)


@pytest.mark.parametrize(
    ("text", "reference", "expected"),
    [
        ("The Denver Broncos!", "denver broncos", 1),
        ("Broncos", "Denver Broncos", 2 / 3),
        ("cat cat dog", "dog cat", 4 / 5),  # a word counts as often as both have it
        ("well-known", "well known", 0),  # punctuation is removed, not made a space
        ("3.5", "35", 1),
        ("theatre", "atre", 0),
    ],
)
def test_token_f1_follows_squads_definition(text, reference, expected):
    assert call("token_f1", text, reference) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "reference", "expected"),
    [("Кошка спит дома", "кошка спит там", 2 / 3), ("我喜欢猫。", "我喜欢狗", 3 / 4), ("मैं घर हूँ", "मैं यहाँ हूँ", 2 / 3)],
)
def test_other_scripts(text, reference, expected):
    assert call("rouge_l", text, reference) == pytest.approx(expected)
    assert call("token_f1", text, reference) == pytest.approx(expected)


@pytest.mark.parametrize("name", NAMES)
def test_the_range_is_from_0_to_1(name):
    assert call(name, "It opens at nine", "It opens at nine") == 1
    assert call(name, "", "It opens at nine") == 0


def test_texts_too_long_to_align_are_refused():
    assert call("edit_similarity", "a" * 200_000, "b" * 200_000).cause == "too large"
    assert call("edit_similarity", "a" * 1_000_000, "a") == pytest.approx(1e-6)


def test_cosine():
    assert cosine([3, 4], [4, 3]) == pytest.approx(0.96)
    assert cosine([0.1] * 3, [-0.1] * 3) == pytest.approx(-1)
    for a, b in [([0, 0], [1, 1]), ([1], [1, 2]), ([], []), ([float("nan")], [1])]:
        assert isinstance(cosine(a, b), Unscored)
