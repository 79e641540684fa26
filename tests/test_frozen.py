from dataclasses import field, replace

from evaldsl.frozen import frozen, frozen_unique


@frozen
class Word:
    text: str
    place: int = field(default=0, compare=False, repr=False)


@frozen
class Name(Word):
    pass


@frozen_unique
class Owner:
    name: str


def test_equality_is_by_class_and_compared_fields():
    assert Word("a", 1) == Word("a", 2) != Word("b", 1)
    assert Word("a") != Name("a") != "a"
    assert len({Word("a", 1), Word("a", 2), Name("a")}) == 2
    assert Owner("a") != Owner("a")


def test_a_hidden_field_stays_hidden():
    assert repr(replace(Name("a", 7), text="b")) == "Name(text='b')"
