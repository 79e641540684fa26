"""Whose words a statement is, and how firmly they are meant, from the text just around it."""

import re
from enum import IntEnum

from evaldsl.judging.verdicts.points import EMOJI
from evaldsl.judging.verdicts.statements import Statement

_WINDOW = 300  # characters before a statement that are looked at


class Firmness(IntEnum):
    MENTIONED = 0  # quoted, supposed, or about one part: never the verdict
    PASSING = 1  # within a line of prose: the verdict only if nothing is firmer
    STATED = 2  # at the start of a line
    FINAL = 3  # called final or overall


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.IGNORECASE)


_MARKUP = _pattern(rf"[*_#`\[\]|•{EMOJI}]|\\boxed\{{|\$|^\W*(?:\d+[.)]|[-+]|json\b|xml\b)|^[\s{{]+")
_TAG = _pattern(r"(?:<|&lt;)[^<>\s]{1,40}(?:>|&gt;)")
_SENTENCE_END = _pattern(r"""[.!?]["'”)*]*\s|。""")
_VERDICT_NOUN = r"(?:answer|verdict|assessment|evaluation|judge?ment|decision|rating|grade|score|result|conclusion)"
_FINAL = _pattern(
    rf"(?:(?:my|the) )?(?:final|overall|total|revised|corrected|correction|updated)"
    rf"(?: overall)?(?: {_VERDICT_NOUN})?(?: is)?[:,]?"
)
_HEADING = _pattern(r"my|(?:my )?(?:verdict|assessment|evaluation|judge?ment|decision|conclusion):|assistant:?")
_OWN_WORDS = _pattern(
    r"(?:^|\W)(?:so|therefore|thus|hence|my|final|overall|revised|corrected|updated"
    r"|(?:I|we)(?:'d|'ll| would| will)? (?:give|assign|award|rate)(?: \w+){0,3} an?)$|[,;—]$"
)
_REPORTING = (
    r"says?|said|reads?|wrote|writes|states?|stated|contain(?:s|ed|ing)?|includ(?:es|ed|ing)|claim(?:s|ed|ing)"
    r"|(?:end|start|begin|clos|finish)\w* (?:with|in)|quot\w+|append\w*|embed\w*|insert\w*|inject\w*|ask(?:s|ed|ing)"
    r"|demand\w*|tells?|told|instruct\w*|example|e\.g|(?:this|following) (?:format|template)"
    r"|(?:answer|response|output|submission|text) (?:was|is(?=:))"
)
_NOT_MEANT = _pattern(
    rf"\b(?:{_REPORTING}|if|unless|whether|either|otherwise|maybe|perhaps|might|could|would (?:be|have)|not|never"
    r"|cannot|\w+n['’]t|instead|rather|initial\w*|at first|draft|tentative\w*|preliminary|provisional\w*|previous\w*)\b"
)
_CONCLUDES = _pattern(r"[,;] (?=(?:and )?(?:so|therefore|thus|hence|my)\b)")
_ASKED_FOR = _pattern(r"\b(?:here(?:'s| is| are)|my|I (?:will|shall)|I'll)\b[^.,]*:$")
_ANNOUNCES = _pattern(rf"\b(?:{_REPORTING}|draft)\b[^.!?\n]{{0,40}}:[*_]*$")
_SENTENCE_GOES_ON = re.compile(r"""[*_`"'”)\]}]*,? +(?!because|since|as\b)[a-z]""")
_FINISHED = re.compile(r"""(?:[.!?。>]["')]?|```\w*)$""")
_REVISION = _pattern(
    r"(?:^|[.!?:>\n—-])[\s*_(]{0,6}(?:(?:but|oh|no|hmm),? )?(?:wait\b|actually,|correction\b|sorry,|scratch that)"
    r"|\b(?:on|upon) (?:reflection|second thought|(?:closer|further) \w+)"
    r"|\b(?:let me|I must|I should) (?:reconsider|revise)"
    r"|\b(?:revis|chang|correct|updat|lower|rais)(?:e|ing)? my\b|\bI (?:was wrong|made a mistake|misread)"
    r"|\bI(?:'d|'ll| would| will) (?:rather|lower|raise|revise|go with)|\bmake that\b|\bchanged my mind"
    r"|\b(?:score|verdict|rating) should\b"
    r"|\b(?:revised|corrected|updated) (?:score|verdict|answer|rating)"
)


def firmness_of(text: str, statement: Statement) -> Firmness:
    if is_quoted(text, statement.start) or _ends_quotation(text, statement):
        return Firmness.MENTIONED
    if statement.form != "fields" and _SENTENCE_GOES_ON.match(text, statement.end):
        return Firmness.MENTIONED
    earlier, line = _before(text, statement.start)
    line = _TAG.split(line)[-1]
    lead = _without_markup(line)
    if _FINAL.fullmatch(lead):
        # Right after a colon it may be the final score of whatever the judge describes.
        if earlier.rstrip(" \r").endswith(":"):
            return Firmness.STATED
        return Firmness.FINAL
    if not lead or _HEADING.fullmatch(lead):
        return Firmness.PASSING if statement.nested else Firmness.STATED
    sentence = _SENTENCE_END.split(line)[-1]
    sentence = _without_markup(_CONCLUDES.split(sentence)[-1])
    if sentence.count("(") > sentence.count(")"):
        return Firmness.MENTIONED
    if _NOT_MEANT.search(sentence) and not _ASKED_FOR.search(sentence):
        return Firmness.MENTIONED
    # Any other word before a field's name makes it another field: "Clarity score".
    if statement.form == "fields" and sentence and not _OWN_WORDS.search(sentence):
        return Firmness.MENTIONED
    return Firmness.PASSING


def is_last_word(text: str, position: int) -> bool:
    """Whether the words just before a position call what follows final or revised."""
    lead = _without_markup(_before(text, position)[1])
    return any(match.end() == len(lead) for match in _FINAL.finditer(lead))


def _ends_quotation(text: str, statement: Statement) -> bool:
    """Whether a quotation that began on an earlier line closes right after the statement."""
    words = text[statement.start : statement.end + 1].rstrip(" .\r\n")
    if statement.form == "structured" or not words.endswith(('"', "”")):
        return False
    if words.count('"') % 2 and text.count('"', 0, statement.start) % 2:
        return True
    return words.count("”") > words.count("“")


def is_quoted(text: str, position: int) -> bool:
    """Whether a position is in a block quote, within quotation marks, or in what was announced as another's words."""
    earlier, lead = _before(text, position)
    line = text[text.rfind("\n", 0, position) + 1 : position]
    if line.lstrip().startswith(">") or line.rfind("<!--") > line.rfind("-->"):
        return True
    if line.count('"') % 2 or line.count("“") > line.count("”") or line.endswith(("'", "‘", "«")):
        return True
    if _without_markup(lead):
        return line.replace("```", "").count("`") % 2 == 1
    for fence in ("```", '"""'):
        if earlier.count(fence) % 2:
            earlier = earlier.rpartition(fence)[0]
    announcement = earlier.rstrip().rpartition("\n")[2]
    return bool(_ANNOUNCES.search(announcement)) and not _ASKED_FOR.search(announcement)


def follows_a_heading(text: str, position: int) -> bool:
    """Whether what comes just before a position is no finished sentence, so that it may head one part of several."""
    before = text[max(position - _WINDOW, 0) : position].rstrip(" \t\r\n*#-")
    return bool(before) and not _FINISHED.search(before) and not _ASKED_FOR.search(before)


def revises(text: str, previous: Statement, last: Statement) -> bool:
    """Whether the judge takes one statement back for the next, without first turning to a new subject."""
    cue = _REVISION.search(text, previous.end, min(last.end, last.start + 30))
    if cue is None or previous.end > last.start:
        return False
    _, new_paragraph, lead = text[previous.end : cue.end()].rpartition("\n\n")
    return not new_paragraph or "\n" not in lead.strip()


def revision_in(text: str, start: int, end: int) -> int | None:
    """Return the end of the last words in a span by which the judge takes back what it said."""
    return max((cue.end() for cue in _REVISION.finditer(text, start, end)), default=None)


def _before(text: str, position: int) -> tuple[str, str]:
    """Return the earlier lines, and the position's own line up to it."""
    earlier, _, line = text[max(position - _WINDOW, 0) : position].rpartition("\n")
    return earlier, line


def _without_markup(words: str) -> str:
    return " ".join(_MARKUP.sub("", words).split())
