import re

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from evaldsl.reports.markdown import code, prose
from evaldsl.reports.text import one_line
from tests.support.reports import HOSTILE, interrupt, write_hostile, write_pair

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
# What GitHub turns into a mention, a reference, an emoji, a formula or a link, unless it is code.
ACTIVE = re.compile(r"@|#\d|GH-\d|:\w+:|\$.*\$|www\.|://|[<>\[\]]")
OUR_HTML = re.compile(r"<details><summary>[\w ]+</summary>|</details>")
MARKUP = st.lists(st.sampled_from([*"`\\|<>[]()*_~#@:$&!/.-1a \n\x1b", "www.", "GH-", "://"])).map("".join)


def written(project, *flags):
    ran = project.run(None, "--out", "out.md", *flags)
    return ran, (project.folder / "out.md").read_text(encoding="utf-8")


def inline_parts(text):
    return [child for token in PARSER.parse(text) for child in token.children or ()]


def table_rows(text):
    rows = re.findall(r"<tr>(.*?)</tr>", PARSER.render(text), re.DOTALL)
    return [[re.sub("<.*?>", "", cell) for cell in re.findall(r"<t[dh].*?>(.*)</t[dh]>", row)] for row in rows]


def test_the_answer_comes_first_and_the_figures_are_the_summarys(project):
    write_pair(project)
    ran, text = written(project)
    heading = "## ❌ Failed: 1 of 1 requirement not met\n"
    assert text.startswith(heading)
    figure = ran.metrics()["share"]
    value, low, high = (f"{figure['change'][part]:+.3f}" for part in ("value", "low", "high"))
    interval = f"{figure['low']:.3f} to {figure['high']:.3f}"
    expected = ["", "new", "0.692", interval, "39 of 40 scored", f"{value} ({low} to {high})", "▼ lower (worse)"]
    assert expected in table_rows(text)
    assert "`right` of `new`: 1 row, row `r20`" in text
    assert "`share` `odd`" in text
    assert "**Row** `r20`" not in text


def test_data_stays_text(project, provider):
    write_hostile(project, provider)
    _, text = written(project, "--name", "@me", "--tag", f"note={HOSTILE[9]}")
    parts = inline_parts(text)
    assert {part.type for part in parts} <= {"text", "code_inline", "strong_open", "strong_close"}
    assert [part.content for part in parts if part.type == "text" and ACTIVE.search(part.content)] == []
    assert all(OUR_HTML.fullmatch(it.content.strip()) for it in PARSER.parse(text) if it.type == "html_block")
    assert {one_line(it, 60) for it in HOSTILE} <= {part.content for part in parts if part.type == "code_inline"}
    assert sum(row[1:3] == ["echo", "0.000"] for row in table_rows(text)) == 2 + len(HOSTILE)
    assert "\x1b" not in text


@given(MARKUP)
def test_any_text_is_one_code_span(text):
    spans = [part.content for part in inline_parts(f"a {code(text)}") if part.type != "text"]
    assert spans == ([one_line(text)] if text.strip() else [])


@given(MARKUP)
def test_a_sentence_that_quotes_data_holds_nothing_active(text):
    for part in inline_parts(f"a {prose(text)}"):
        assert part.type == "code_inline" or (part.type == "text" and not ACTIVE.search(part.content))


def test_a_long_report_is_cut_to_fit_a_comment_and_says_so(project):
    metrics = "\n".join(f"metric m{number} = mean(right) by [id, question]" for number in range(20))
    write_pair(project, rows=30, extra=metrics)
    _, text = written(project)
    assert 50_000 < len(text.encode()) < 65_536
    assert "was shortened" in text
    assert "❌ **fail**" in text
    assert text.count("<details>") == text.count("</details>")


def test_an_interrupted_run_says_so(project):
    write_pair(project)
    project.run()
    interrupt(project)
    project.cli("report", "--out", "out.md")
    text = (project.folder / "out.md").read_text(encoding="utf-8")
    assert text.startswith("## ⚠️ Incomplete: ")
    assert "|" not in text
