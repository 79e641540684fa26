import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaldsl.core.errors import EvaldslError
from evaldsl.syntax.diagnostics import Diagnostics, SpecError
from evaldsl.syntax.formatter import WIDTH, format_source
from evaldsl.syntax.parser import MAX_CHARACTERS, parse
from evaldsl.syntax.source import SourceFile

PAIRS = sorted(Path(__file__).with_name("formatting").glob("*.before"))


def formatted(text):
    return format_source(SourceFile(Path("spec.eval"), text))


def tree_of(text):
    diagnostics = Diagnostics()
    document = parse(SourceFile(Path("spec.eval"), text), diagnostics)
    assert not diagnostics.failed, "\n".join(map(str, diagnostics))
    return document


@pytest.mark.parametrize("before", PAIRS, ids=lambda path: path.stem)
def test_pairs(before):
    after = before.with_suffix(".after").read_text(encoding="utf-8")
    assert formatted(before.read_text(encoding="utf-8")) == after
    assert formatted(after) == after


@pytest.mark.parametrize(("before", "after"), [("", ""), ("\n \n", ""), ("\n\n  # alone  \n\n", "# alone\n")])
def test_files_without_declarations(before, after):
    assert formatted(before) == after


@pytest.mark.parametrize("letter", ["x", "語"])
def test_a_block_stays_on_its_line_up_to_the_last_column(letter):
    filler = letter * ((WIDTH - len('model mm { id: "" }') - 1) // (1 if letter == "x" else 2))
    assert formatted(f'model mm {{ id: "a{filler}" }}') == f'model mm {{ id: "a{filler}" }}\n'
    assert formatted(f'model mm {{ id: "ab{filler}" }}') == f'model mm {{\n  id: "ab{filler}"\n}}\n'


def test_a_file_that_does_not_parse_gives_all_its_mistakes():
    with pytest.raises(SpecError) as raised:
        formatted("model a { id = 1 }\nlet b = \n")
    assert [it.line for it in raised.value.diagnostics] == [1, 2]


def test_a_result_that_would_not_parse_is_refused():
    text = 'let a="' + "x" * (MAX_CHARACTERS - 8) + '"'
    with pytest.raises(EvaldslError, match="was not changed"):
        formatted(text)


class Writer:
    """Writes a random valid program, with odd spacing and numbered comments wherever the language allows them."""

    NAMES = ("a", "score", "model", "let", "größe", "require", "a_name_long_enough_to_fill_a_line_quickly")
    STRINGS = (
        '"x # y"',
        r'"q\"\n, }"',
        r"'\d+ \"'",
        '""',
        f'"{"語" * 30}"',
        '"""one line"""',
        '"""\n\t a\n\n\t   b  \n"""',
        '"""first\n      second"""',
        '"""  \n   ends in a quote""""',
        '"""\n\n  # text\x0c\n \n\n      """',
        '"""\n"""',
    )

    def __init__(self, random):
        self.random, self.pick, self.comments = random, random.choice, 0
        self.calm = random.choice([0.3, 0.9, 1])  # long unbroken lines need trying too

    def line_end(self):
        ends = ""
        for _ in range(self.pick([1, 1, 2, 4])):
            commented = self.random.random() < 0.4
            self.comments += commented
            ends += self.pick(["", " ", "\t"]) + (f'#<{self.comments}> " }} ' if commented else "") + "\n"
        return ends + self.pick(["", "  ", "       "])

    def gap(self, may_break=False, least=""):
        if may_break and self.random.random() > self.calm:
            return self.line_end()
        return self.pick([least, " ", "  \t"])

    def series(self, brackets, item):
        items = [self.gap(True) + item() + self.gap(True) for _ in range(self.pick([0, 1, 1, 2, 4]))]
        return brackets[0] + ",".join(items) + self.pick(["", ","] if items else [""]) + self.gap(True) + brackets[1]

    def braces(self, item):
        def separator():
            return self.line_end() if self.random.random() > self.calm else self.pick([",", " , ,"]) + self.gap(True)

        items = "".join(item() + separator() for _ in range(self.pick([0, 1, 2, 4])))
        return "{" + self.gap(True) + items + self.pick([item, str])() + self.gap(True) + "}"

    def field(self, depth=3):
        name = self.pick([*self.NAMES, "where", "by", "and", '"A-b"'])
        return f"{name}{self.gap()}:{self.gap()}{self.expression(depth)}"

    def expression(self, depth=3, enclosed=False):
        def operator(text, continues=False):
            return self.gap(enclosed or continues, " ") + text + self.gap(enclosed or continues, " ")

        text = self.operand(depth, enclosed)
        for choices in self.random.sample(
            [("+", "and", "or"), ("-", "*"), ("<=", "in", "not  in")], self.pick([0, 0, 2])
        ):
            text += operator(self.pick(choices), "+" in choices) + self.operand(depth - 1, enclosed)
        if self.random.random() < 0.1:
            text = f"not {text}{operator('if')}a{operator('else')}{self.operand(0, enclosed)}"
        return text

    def operand(self, depth, enclosed):
        def inner():
            return self.expression(depth - 1, True)

        def padded():
            return self.gap(True, " ") + inner() + self.gap(True, " ")

        name = self.pick(self.NAMES) + self.gap(enclosed)
        plain = [
            lambda: self.pick([*self.NAMES, "1", ".5", "1e-3", "true", "none"]),
            lambda: self.pick(self.STRINGS),
            lambda: f"{name}.{self.gap(enclosed)}{self.pick(['x', 'for', 'and'])}",
        ]
        nested = [
            lambda: f"-{self.gap(enclosed)}{self.operand(depth - 1, enclosed)}",
            lambda: f"({padded()})",
            lambda: f"{name}[{padded()}]",
            lambda: f"[{padded()}for x in ({padded()}){self.pick(['', ' if x'])}]",
            lambda: f"{name}[{self.pick([padded, str])()}:{self.pick([padded, str])()}]",
            lambda: f"[{padded()}for x in a{self.pick(['', ' if x'])}{self.gap(True, ' ')}for y in ({padded()})]",
            lambda: self.series("[]", inner),
            lambda: name + self.series("()", lambda: self.pick(["", "n :"]) + inner()),
            lambda: self.braces(lambda: self.field(depth - 1)),
        ]
        return self.pick(plain + nested if depth > 0 else plain)()

    def point(self):
        value, meaning = self.pick(["1", "- 0.25", "-10"]), self.gap() + self.pick(self.STRINGS)
        label = self.pick(["good", "by", '"not at all"']) + self.gap() + "=" + self.gap()
        return self.pick([value + meaning, label + value + meaning, label + "none"])

    def statement(self):
        clauses = "".join(
            f"{self.gap(True, ' ')}{it} {self.expression(1)}" for it in ["where", "by"][self.pick([0, 2]) :]
        )
        head = self.pick(["let x=", "score  score = ", "require ", "metric m =", "dataset:"])
        return head + self.expression(2) + (clauses if head.startswith("metric") else "")

    def declaration(self):
        def parameters():
            return self.series("()", lambda: self.pick(["p", "q:-1"]))

        forms = [
            lambda: f"use{self.gap()}'std/rag'{self.gap()}as rag",
            lambda: f"let {self.pick(self.NAMES)}{self.gap()}={self.gap()}{self.expression()}",
            lambda: f"model m{self.pick(['', '  extends a . b'])}{self.gap(True)}{self.braces(self.field)}",
            lambda: f"rubric r{self.gap()}{parameters()}{self.gap(True)}{self.braces(self.field)}",
            lambda: f"scale s {self.pick(['', '1..5', '- 1 .. .5'])}{self.gap(True)}{self.braces(self.point)}",
            lambda: f"eval e{self.gap(True)}{self.braces(self.statement)}",
        ]
        return self.pick(forms)()

    def program(self):
        return self.gap(True) + "".join(self.declaration() + self.line_end() for _ in range(self.pick([1, 3])))


@pytest.mark.slow
@settings(max_examples=150)
@given(st.randoms(use_true_random=True))
def test_formatting_keeps_the_tree_and_the_comments_and_is_idempotent(random):
    text = Writer(random).program()
    once = formatted(text)
    assert tree_of(once) == tree_of(text)
    assert re.findall(r"#<.*}", once) == re.findall(r"#<.*}", text)
    assert formatted(once) == once
