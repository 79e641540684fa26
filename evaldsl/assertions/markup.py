"""Finding XML and HTML in an output, and what is wrong with it."""

import re
from collections import defaultdict
from collections.abc import Iterator

_TAG = re.compile(r"<(?P<closing>/?)(?P<name>[^\W\d][\w:.-]*+)(?:\s[^<>]*?)?(?P<empty>/?)>")
_NOT_CONTENT = re.compile(r"<!--(?:(?!-->|<!--).)*+-->|<!doctype[^<>]*+>", re.DOTALL | re.IGNORECASE)
_VOID = frozenset(
    ["area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"]
)
_ELEMENTS = _VOID | frozenset(
    [
        "a",
        "abbr",
        "address",
        "article",
        "aside",
        "audio",
        "b",
        "blockquote",
        "body",
        "button",
        "canvas",
        "caption",
        "cite",
        "code",
        "dd",
        "del",
        "details",
        "dialog",
        "div",
        "dl",
        "dt",
        "em",
        "fieldset",
        "figcaption",
        "figure",
        "footer",
        "form",
        "h1",
        "h2",
        "h3",
        "h4",
        "h5",
        "h6",
        "head",
        "header",
        "html",
        "i",
        "iframe",
        "ins",
        "kbd",
        "label",
        "legend",
        "li",
        "main",
        "mark",
        "nav",
        "noscript",
        "ol",
        "optgroup",
        "option",
        "p",
        "picture",
        "pre",
        "progress",
        "q",
        "s",
        "samp",
        "script",
        "section",
        "select",
        "small",
        "span",
        "strong",
        "style",
        "sub",
        "summary",
        "sup",
        "svg",
        "table",
        "tbody",
        "td",
        "template",
        "textarea",
        "tfoot",
        "th",
        "thead",
        "time",
        "title",
        "tr",
        "u",
        "ul",
        "video",
    ]
)


def xml_problem(text: str, required: list[str]) -> str | None:
    """Say what is wrong with a text as XML. Each of `required` is a path from the root, such as `order.total`."""
    from xml.etree import ElementTree

    if "<!ENTITY" in text:  # entities can make a short text expand without limit
        return "it declares an XML entity"
    try:
        root = ElementTree.fromstring(text.strip())
    except (ElementTree.ParseError, ValueError) as error:
        return str(error)
    for path in required:
        found = children = [root]
        for name in path.split("."):
            found = [element for element in children if element.tag.rpartition("}")[2] == name.rpartition(":")[2]]
            children = [child for element in found for child in element]
        if not found:
            return f"it has no element `{path}`"
    return None


def xml_elements(text: str) -> Iterator[str]:
    """Yield each outermost passage from an opening tag to the closing tag of the same name."""
    opened: dict[str, list[int]] = defaultdict(list)
    spans = []
    for tag in _TAG.finditer(text):
        if tag["empty"]:
            spans.append(tag.span())
        elif not tag["closing"]:
            opened[tag["name"]].append(tag.start())
        elif opened[tag["name"]]:
            spans.append((opened[tag["name"]].pop(), tag.end()))
    done = 0
    for start, end in sorted(spans):
        if start >= done:
            yield text[start:end]
            done = end


def _is_html_element(name: str) -> bool:
    return name.lower() in _ELEMENTS or "-" in name


def has_html(text: str) -> bool:
    return "<!doctype html" in text.lower() or any(_is_html_element(tag["name"]) for tag in _TAG.finditer(text))


def html_problem(text: str) -> str | None:
    """Say what is wrong with a text as HTML.

    Browsers accept nearly anything, so this asks only for HTML elements, with no text outside them.
    """
    text = _NOT_CONTENT.sub("", text).strip()
    if text.lower().startswith("<?xml") or not has_html(text):
        return "it has no HTML element"
    opened: list[str] = []
    counts: dict[str, int] = defaultdict(int)
    position = 0
    for tag in _TAG.finditer(text):
        if not opened and text[position : tag.start()].strip():
            break
        name = tag["name"].lower()
        position = tag.end()
        if tag["closing"] and counts[name]:
            closed = None
            while closed != name:  # it also closes what was left open inside it
                closed = opened.pop()
                counts[closed] -= 1
        elif not (tag["closing"] or tag["empty"] or name in _VOID):
            opened.append(name)
            counts[name] += 1
    if not opened and text[position:].strip():
        return "it has text outside its elements"
    return None
