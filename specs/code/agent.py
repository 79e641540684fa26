"""A script that stands in for a coding agent, so that this example needs no model.

It tries small edits of a function in random order. It keeps the first one, unless a skill file tells it to run the
docstring's examples first.
"""

import doctest
import random
import re
import sys
from pathlib import Path

ALIKE = [["+", "-", "*", "//", "%"], ["<", "<=", ">", ">="], ["and", "or"], ["min", "max", "sum"], ["any", "all"]]
TRIES = 6


def edits_of(line: str) -> list[str]:
    edits = []
    for word in re.finditer(r"[a-z]+|[-+*/%<>=]+", line):
        for group in ALIKE:
            if word[0] in group:
                edits += [line[: word.start()] + other + line[word.end() :] for other in group if other != word[0]]
    return edits


def passes(source: str, name: str) -> bool:
    names: dict = {}
    exec(source, names)
    examples = doctest.DocTestParser().get_examples(names[name].__doc__)
    try:
        return all(repr(eval(example.source, names)) == example.want.strip() for example in examples)
    except (ArithmeticError, TypeError):
        return False


def main(name: str) -> None:
    skill = Path("SKILL.md")
    is_thorough = skill.exists() and "every example" in skill.read_text()
    file = Path("shop.py")
    source = file.read_text()
    line = re.search(rf"def {name}\(.*?(    return [^\n]*)", source, re.DOTALL)
    edits = edits_of(line[1])
    random.shuffle(edits)
    for edit in edits[:TRIES]:
        edited = source[: line.start(1)] + edit + source[line.end(1) :]
        if not is_thorough or passes(edited, name):
            file.write_text(edited)
            print(f"I have mended {name}.")
            return
    print(f"I could not mend {name}.")


main(sys.argv[1])
