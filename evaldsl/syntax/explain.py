"""Says what a syntax error is in the user's terms. The first rule that fits wins."""

import unicodedata
from collections.abc import Callable
from itertools import takewhile
from typing import TypeAlias

from evaldsl.core.errors import listing, suggest
from evaldsl.syntax.recovery import Mistake
from evaldsl.syntax.tokens import CLOSERS, Token
from evaldsl.syntax.tree import DECLARATIONS, RESERVED, STATEMENTS

Explanation: TypeAlias = tuple[Token, str, str | None]  # where, what, and the fix

ASSERT_HINT = "a test of each row is `score name = …`, and a test of the whole run is `require …`"

_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_WANT_A_VALUE = (*_COMPARISONS, "+", "-", "*", "/", ":", "=", "and", "or", "not", "in", "if", "else", "where", "by")
_FOREIGN_MARKS = {
    "&&": "write `and`",
    "&": "write `and`",
    "||": "write `or`",
    "|": "write `or`",
    "!": "write `not`, or `!=` for unequal",
    "//": "a comment starts with `#`",
    "/*": "a comment starts with `#`",
    ";": "separate items with a line break or a comma",
    "%": "write a share as a fraction, such as 0.8",
    "?": "write `a if test else b`",
    "$": 'read the environment with `env("NAME")`',
    "`": 'put text in "double quotes"',
    "≥": "write `>=`",
    "≤": "write `<=`",
    "≠": "write `!=`",
    **dict.fromkeys("“”„‘’«»", 'use straight quotes: "…"'),
}
_OUR_MARKS = {*_WANT_A_VALUE, *CLOSERS, *CLOSERS.values(), ",", ".", ".."}
_HEADS = {
    "use": 'use "./team.eval" as team',
    "let": "let name = value",
    "scale": "scale name { good = 1, bad = 0 }` or `scale name 1..5",
    "rubric": "rubric name(answer) { … }",
    "prompt": "prompt name(answer) { … }",
}


def explain(mistake: Mistake) -> Explanation:
    for rule in _RULES:
        if explanation := rule(mistake):
            return explanation
    return _missing_separator(mistake)


def _described(token: Token) -> str:
    names = {"newline": "the end of the line", "end": "the end of the declaration", "string": "a string"}
    return names.get(token.kind, f"`{token.text[:30]}`")


def _item_words(mistake: Mistake) -> list[str]:
    return [token.text for token in mistake.item]


def _open_string(mistake: Mistake) -> Explanation | None:
    token, previous = mistake.token, mistake.previous
    if token.kind == "unclosed":
        if token.text.startswith('"""'):
            return token._replace(text='"""'), "this string is never closed", 'end it with """'
        quote = token.text[0]
        hint = f'end it with {quote}; text on several lines goes in """…"""'
        return token._replace(text=quote), "this string is never closed", hint
    if previous.text.startswith('"""') and "\n}" in previous.text:
        return previous._replace(text='"""'), "this string is not closed before its block ends", 'end it with """'
    rest_of_line = takewhile(lambda later: later.kind != "newline", mistake.tokens[mistake.index :])
    unbalanced = token.start == previous.end or any(later.kind == "unclosed" for later in rest_of_line)
    if previous.kind == "string" and unbalanced and token.kind in ("word", "number", "string"):
        closing = Token("mark", previous.text[-1], previous.end - 1)
        return closing, "this quote ends the string", 'write a quote inside a "…" string as \\", or use """…"""'
    return None


def _foreign_mark(mistake: Mistake) -> Explanation | None:
    token = mistake.token
    if token.kind != "mark" or token.text in _OUR_MARKS:
        return None
    if not token.text.isprintable():
        name = unicodedata.name(token.text, "a control character").lower()
        return token, f"an invisible character is here: U+{ord(token.text):04X}, {name}", "delete it"
    return token, f"`{token.text}` is not part of the language", _FOREIGN_MARKS.get(token.text, "put text in quotes")


def _open_bracket(mistake: Mistake) -> Explanation | None:
    token = mistake.token
    wrong_closer = token.nesting < 0
    if mistake.open:
        bracket = mistake.open[-1]
        closer = CLOSERS[bracket.text]
        wrong_closer = wrong_closer and token.text != closer
        if not mistake.is_closed(bracket) and (token.kind == "end" or wrong_closer or mistake.starts_line):
            if bracket is mistake.open[0] and mistake.in_block and token.kind != "end":
                return None
            return bracket, f"this `{bracket.text}` is never closed", f"add the `{closer}` that ends it"
    if wrong_closer:
        return token, f"this `{token.text}` has no matching opening bracket", "delete it"
    return None


def _unknown_declaration(mistake: Mistake) -> Explanation | None:
    first = mistake.first
    if first.text in DECLARATIONS:
        return None
    if first.text in STATEMENTS:
        return first, f"`{first.text}` is outside an eval", "move it inside `eval name { … }`"
    if mistake.following.text == "=":
        hint = f"a constant is written `let {first.text} = …`"
    else:
        hint = suggest(first.text, DECLARATIONS) or f"a declaration starts with {listing(DECLARATIONS, 'or')}"
    return first, f"{_described(first)} does not start a declaration", hint


def _declaration_head(mistake: Mistake) -> Explanation | None:
    first, token = mistake.first, mistake.token
    if mistake.open or (first.text == "let" and "=" in _item_words(mistake)):
        return None
    if mistake.previous.text == "}":
        return token, f"{_described(token)} comes after the end of this {first.text}", "start a new line, or delete it"
    if token.text == "-" and token.start == mistake.previous.end:
        return token, "a name cannot contain `-`", "use `_`"
    hint = f"write `{_HEADS.get(first.text, first.text + ' name { … }')}`"
    if token.kind == "word":
        hint = suggest(token.text, {"extends", "as"} - {token.text}) or hint
    if mistake.previous is first and first.text != "use":
        return token, f"this {first.text} needs a name, not {_described(token)}", hint
    if token.kind in ("end", "newline"):
        return token, f"this `{first.text}` is not complete", hint
    return token, f"{_described(token)} cannot follow {_described(mistake.previous)} here", hint


def _statement_head(mistake: Mistake) -> Explanation | None:
    """A mistake before the `=` of a `let`, a `score` or a `metric`."""
    token = mistake.token
    words = _item_words(mistake)
    if not mistake.in_block or len(mistake.open) > 1:
        return None
    if not words or words[0] not in ("let", "score", "metric") or "=" in words:
        return None
    if token.text == "-" and len(words) == 2:
        return token, "a name cannot contain `-`", "use `_`"
    wanted = "a name" if len(words) == 1 else "`=`"
    return token, f"this {words[0]} needs {wanted}, not {_described(token)}", f"write `{words[0]} name = …`"


def _scale_point(mistake: Mistake) -> Explanation | None:
    words = _item_words(mistake)
    if mistake.first.text == "rubric" and words[:2] == ["scale", ":"] and "{" in (*words, mistake.token.text):
        hint = 'declare `scale name { good = 1, bad = 0 }` or `scale name 1..5 { 1 "…" }`, and write `scale: name`'
        return mistake.token, "a scale with labels or meanings needs a declaration of its own", hint
    if mistake.first.text != "scale":
        return None
    hint = 'a point is `label = 1 "meaning"`, or `1 "meaning"` on a range; quote a label of several words'
    return mistake.token, f"{_described(mistake.token)} is not allowed in a scale's point", hint


def _item_head(mistake: Mistake) -> Explanation | None:
    """A mistake in the first token of a field or a statement."""
    if not mistake.in_block or mistake.item:
        return None
    token = mistake.token
    kind = mistake.first.text
    if token.text in (*_WANT_A_VALUE, "for", ".") and mistake.starts_line:
        return token, f"a line cannot start with `{token.text}`", "to break an expression here, put it in ( )"
    if token.kind != "word":
        return token, f"a field cannot start with {_described(token)}", "write `name: value`, all on one line"
    if token.text in STATEMENTS:
        return token, f"`{token.text}` belongs in an eval, not in a {kind}", "a block's fields are `name: value`"
    if token.text == "assert":
        return token, "`assert` does not start a statement", ASSERT_HINT
    nearest_statement = suggest(token.text, STATEMENTS)
    if kind == "eval" and nearest_statement:
        return token, f"`{token.text}` does not start a statement", nearest_statement
    if mistake.following.text == "=":
        hint = f"a field is `{token.text}: …`"
        if kind == "eval":
            hint += f", and a score `score {token.text} = …`"
        return mistake.following, "a field takes `:`, not `=`", hint
    return token, f"the field `{token.text}` has no `:`", f"write `{token.text}: …`"


def _leading_digit(mistake: Mistake) -> Explanation | None:
    """A name that starts with a digit: `7b` is read as a number and a word, and so is the end of `row.7b`."""
    for number, word in ((mistake.previous, mistake.token), (mistake.token, mistake.following)):
        if number.kind == "number" and word.kind == "word" and number.end == word.start:
            whole = number._replace(text=number.text + word.text)
            name = whole.text.lstrip(".")
            hint = f'a column of that name is `row["{name}"]`; a number takes no unit'
            return whole, f"`{name}` starts with a digit, so it is not a name", hint
    return None


def _directly_in_brackets(mistake: Mistake) -> list[str]:
    """The tokens before the mistake in the `[` that holds it, less those in inner brackets. Empty outside a `[`."""
    if not mistake.open or mistake.open[-1].text != "[":
        return []
    found = []
    depth = 0
    for token in mistake.tokens[mistake.tokens.index(mistake.open[-1]) : mistake.index]:
        if depth <= 1 and token.kind != "newline":
            found.append(token.text)
        depth += token.nesting
    return found


def _slice(mistake: Mistake) -> Explanation | None:
    token = mistake.token
    written = _directly_in_brackets(mistake)
    if not written or "for" in written:
        return None
    before = mistake.tokens[mistake.tokens.index(mistake.open[-1]) - 1]
    follows_name = before.kind == "word" and before.text not in RESERVED
    if not (follows_name or before.nesting < 0 or before.kind == "string"):
        return None  # the bracket opens a list
    if token.text == ":" and ":" in written:
        return token, "a slice has a start and an end, but no step", "write `xs[start:end]`"
    if token.text in ("..", ",") and ":" not in written:
        return token, f"a slice is written with `:`, not `{token.text}`", "write `xs[start:end]`"
    return None


def _comprehension(mistake: Mistake) -> Explanation | None:
    token = mistake.token
    written = _directly_in_brackets(mistake)
    if "for" not in written:
        return None
    loop = list(takewhile(lambda text: text != "for", reversed(written)))
    if len(loop) < 2:
        wanted = "`in` after its one name" if loop else "a name"
        return token, f"`for` needs {wanted}, not {_described(token)}", "write `[… for x in xs]`"
    if mistake.previous.text in _WANT_A_VALUE:
        return None
    if token.text == ",":
        return token, "a comprehension's `for` cannot be followed by a comma", "write `[… for x in xs for y in ys]`"
    if token.text == "if":
        return token, "each `for` can have only one `if`", "join the tests with `and`"
    return None


def _expression(mistake: Mistake) -> Explanation | None:
    token, previous = mistake.token, mistake.previous
    inside = _innermost_bracket(mistake)
    if previous.text == "=" and token.text in ("<", ">"):
        return previous, f"`={token.text}` is not an operator", f"write `{token.text}=`"
    if token.text == "=":
        if inside == "(" and previous.kind == "word":
            return token, "an argument is named with `:`, not `=`", f"write `{previous.text}: …`, or `==` to compare"
        return token, "`=` is not a comparison operator", "write `==`"
    if previous.text == "{" and token.text == "{":
        return previous._replace(text="{{"), "`{{ }}` works only inside a string", "write the name alone"
    if previous.text in _WANT_A_VALUE or previous.text == "require":
        return token, f"`{previous.text}` needs a value after it, not {_described(token)}", "write it on the same line"
    if previous.text == ".":
        return token, f"`.` needs a field's name after it, not {_described(token)}", "an item of a list is `a[0]`"
    if token.text in _COMPARISONS:
        return token, "comparisons cannot be chained", "write `a < b and b < c`"
    words = _item_words(mistake)
    if words.count("if") > words.count("else") + words.count("for"):
        return token, "this `if` has no `else`", "write `a if test else b`; `else none` skips the row"
    if token.text in ("where", "by") and mistake.following.text != ":":
        message = f"`{token.text}` can appear only once, at the end of a metric"
        return token, message, "write `metric m = mean(x) where … by …`"
    if token.text == "is":
        return token, "`is` is not an operator", "write `==` or `!=`"
    if inside == "{" and previous.text in ("{", ","):
        return token, f"a record's field needs a name and `:`, not {_described(token)}", "write `{ name: value }`"
    return None


def _innermost_bracket(mistake: Mistake) -> str | None:
    """The bracket of an expression that holds the mistake. A block's own brace is not one."""
    if not mistake.open or (mistake.in_block and len(mistake.open) == 1):
        return None
    return mistake.open[-1].text


def _missing_separator(mistake: Mistake) -> Explanation:
    token = mistake.token
    message = f"{_described(token)} cannot follow {_described(mistake.previous)}"
    if mistake.following.text == ":" or token.text in STATEMENTS:
        return token, message, "put a comma or a line break before it"
    if token.kind in ("word", "string", "number") and token.text not in RESERVED:
        hint = "put a comma or an operator between them"
        if mistake.previous.kind == token.kind == "word":
            hint += ", or quote the text"
        return token, message, hint
    return token, message, "delete it, or write the value that belongs before it"


_RULES: tuple[Callable[[Mistake], Explanation | None], ...] = (
    _open_string,
    _foreign_mark,
    _open_bracket,
    _unknown_declaration,
    _declaration_head,
    _scale_point,
    _statement_head,
    _item_head,
    _leading_digit,
    _slice,
    _comprehension,
    _expression,
)
