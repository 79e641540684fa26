"""A document as it is written: its tokens, nested by their brackets, with the comments and line breaks between them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from evaldsl.syntax import tree
from evaldsl.syntax.tokens import CLOSERS, scan

_ITEMS = tree.Declaration | tree.ScalePoint | tree.Field | tree.Score | tree.Metric | tree.Require
_SIGN = re.compile(r"(?:[\s(]|#.*)*+-")  # the span of an expression takes in the parentheses around it


@dataclass(slots=True)
class Piece:
    """A token. One that opens a bracket holds everything up to its `closer`."""

    text: str = ""
    glued: bool = False  # no space stands before it
    is_suffix: bool = False  # it opens arguments, parameters, an index or a slice
    starts_item: bool = False
    starts_line: bool = False
    above: list[str] = field(default_factory=list)  # the comments on lines of their own, and "" for a blank line
    comment: str = ""  # the one that ends its line
    items: list[list["Piece"]] = field(default_factory=list)
    closer: "Piece | None" = None

    @property
    def last(self) -> "Piece":
        return self.closer or self


def outline(document: tree.Document) -> Piece:
    """Nest a document's tokens in one piece without text, whose items are the declarations.

    The document must have parsed without a mistake.
    """
    whole = Piece()
    opened = [whole]
    for piece in _pieces(document):
        if piece.text in ("", *CLOSERS.values()):
            opened.pop().closer = piece
            continue
        _add_piece(opened[-1], piece)
        if piece.text in CLOSERS:
            opened.append(piece)
    return whole


def _add_piece(bracket: Piece, piece: Piece) -> None:
    """Add a piece to a bracket's last item, or start a new item with it."""
    items = bracket.items
    if bracket.text == "[" and items and items[-1][-1].text == ":":
        piece.glued = True  # the end of a slice
    if piece.starts_item or not items:
        items.append([piece])
        return
    follows_comment = items[-1][-1].last.comment or any(piece.above)
    if (piece.glued or piece.text == "{") and not follows_comment:
        # A line break here helps no reader.
        piece.starts_line = False
        piece.above = []
    items[-1].append(piece)


def _pieces(document: tree.Document) -> Iterator[Piece]:
    """Yield a piece for each token but the commas, then an empty one for the end."""
    item_starts, head_ends, sign_ends = _tree_offsets(document)
    piece = Piece(starts_line=True)
    previous = Piece()
    previous_end = -1
    on_empty_line = True
    for token in scan(document.file.text, comments=True):
        if token.kind == "newline":
            piece.starts_line = True
            if on_empty_line and piece.above[-1:] != [""]:
                piece.above.append("")
        elif token.kind == "comment" and piece.starts_line:
            piece.above.append(token.text.rstrip())
        elif token.kind == "comment":
            previous.comment = token.text.rstrip()
        elif token.text == ",":
            piece.starts_item = True
        else:
            piece.text = token.text
            piece.starts_item |= token.start in item_starts
            piece.is_suffix = previous_end in head_ends
            at_punctuation = token.text in (".", "..", ":") or previous.text in (".", "..")
            piece.glued = at_punctuation or piece.is_suffix or previous_end in sign_ends
            yield piece
            previous = piece
            previous_end = token.end
            piece = Piece()
        on_empty_line = token.kind == "newline"
    yield piece


def _tree_offsets(document: tree.Document) -> tuple[set[int], set[int], set[int]]:
    """Find what only the tree knows: where items start, where what takes a suffix ends, and where a sign ends."""
    item_starts = set()
    head_ends = set()
    sign_ends = set()
    for declaration in document.declarations:
        for node in declaration.walk():
            if isinstance(node, _ITEMS):
                item_starts.add(node.span.start)
            match node:
                case tree.Call(callee=head) | tree.Index(base=head) | tree.Slice(base=head):
                    head_ends.add(head.span.end)
                case tree.Block(name=head, parameters=tuple()):
                    head_ends.add(head.span.end)
                case tree.Unary(operator="-") | tree.Literal(value=int() | float()):
                    if sign := _SIGN.match(document.file.text, node.span.start):
                        sign_ends.add(sign.end())
    return item_starts, head_ends, sign_ends
