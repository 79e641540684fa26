import csv
import io

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from evaldsl.core.values import plain_name, read_number
from evaldsl.data.source import MAX_CELL

CLEAN = 'question,Golden Answer,price\n"Café, or tea?","Two\nlines",1234.5\nWhy?,It’s so,-0.25\n'
SEMICOLONS = 'question;Golden Answer;price\nCafé, or tea?;"Two\nlines";1.234,5\nWhy?;It’s so;-0,25\n'
TABS = 'question\tGolden Answer\tprice\nCafé, or tea?\t"Two\nlines"\t1234.5\nWhy?\tIt’s so\t-0.25\n'
AS_SAVED = {
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 BE": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "end-of-file mark": CLEAN + "\x1a",
    "semicolons and decimal commas": SEMICOLONS,
    "Excel's Unicode text": TABS.replace("\n", "\r\n").encode("utf-16"),
    "bars": TABS.replace("\t", "|"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "title": "Tickets\n" + CLEAN,
    "title with a comma": "Tickets, March\n\n" + SEMICOLONS,
    "title with a stray quote": 'Tickets\n"March" export\n' + CLEAN,
    "padded title and details": "Tickets,,\nExported,Monday,\n,,\n" + CLEAN,
    "comment": "# made on Monday, by hand, twice\n" + CLEAN,
    "empty rows": "\n\n" + CLEAN.replace("Why", ",,\n\n  \nWhy") + ",,\n\n",
    "empty columns": ',question,,Golden Answer,price,\n,"Café, or tea?",,"Two\nlines",1234.5,\n,Why?,,It’s so,-0.25,\n',
    "pandas index": ',question,Golden Answer,price\n0,"Café, or tea?","Two\nlines",1234.5\n1,Why?,It’s so,-0.25\n',
    "fence": f"```csv\n{CLEAN}```\n\n",
    "spaced": 'question, Golden Answer, price\n"Café, or tea?", "Two\nlines", 1234.5\nWhy?, It’s so, -0.25\n',
    "spaces at line ends": CLEAN.replace("\n", "  \n"),
    "header spelling": CLEAN.replace("question,Golden Answer", "\u200bQUESTION ,golden-answer"),
    "column order": 'price,question,Golden Answer\n1234.5,"Café, or tea?","Two\nlines"\n-0.25,Why?,It’s so\n',
    "files joined": CLEAN.replace("Why", "question,Golden Answer,price\nWhy"),
}


@pytest.mark.parametrize("wanted", [(), ("question", "golden_answer", "output"), ("qestion",)])
@pytest.mark.parametrize("form", AS_SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(files, form, wanted):
    keys = [row.key for row in files.table(CLEAN).rows()]
    rows = list(files.table(AS_SAVED[form], wanted=wanted).rows())
    values = [{plain_name(name): value for name, value in row.values.items()} for row in rows]
    assert [{**row, "price": read_number(row["price"])} for row in values] == [
        {"question": "Café, or tea?", "golden_answer": "Two\nlines", "price": 1234.5},
        {"question": "Why?", "golden_answer": "It’s so", "price": -0.25},
    ]
    assert [row.key for row in rows] == keys


@pytest.mark.parametrize(("name", "mark"), [("t.csv", ","), ("t.tsv", "\t")])
def test_cells_are_text_as_written(files, name, mark):
    cells = ["00420", "None", "TRUE", "1e3", " x ", "Explain {{ city }} and ${#arr[@]}", "a < b && c", 'a 12" pipe']
    cells += ["a\u2028b\x0cc", "back\\slash", "# not a comment"]
    text = f"a{mark}b\n" + "".join(f"{cell}{mark}\n" for cell in cells)
    assert files.values(text, name) == [{"a": cell, "b": None} for cell in cells]


def test_a_long_cell_is_one_cell_and_later_rows_keep_their_lines(files):
    cell = "a line, of text\n" * 13_000
    first, second = files.table(f'title\na,b\n"{cell}",1\nx,2\n').rows()
    assert first.values["a"] == cell
    assert (first.place, second.place) == ("t.csv:3", "t.csv:13004")


def test_the_names_sought_find_the_header_under_rows_as_wide_as_it(files):
    text = "Author,Support\nQuestion,all\nquestion,answer\nWhy?,So\n"
    assert files.values(text, wanted=["question", "answer"]) == [{"question": "Why?", "answer": "So"}]


def test_a_cell_that_equals_a_name_sought_is_not_taken_for_the_header(files):
    assert files.table("reference,label\nSo,correct\n", wanted=["refrence", "correct"]).columns == (
        "reference",
        "label",
    )


def test_a_single_column_keeps_other_separators(files):
    assert files.values("question\na;b\nc;d\n", wanted=["question"]) == [{"question": "a;b"}, {"question": "c;d"}]


def test_two_separators_that_both_fit_are_settled_by_names_or_by_the_field(files):
    text = "name;price,EUR\ntea;1,5\n"
    assert files.problem(text).field == "delimiter"
    assert (
        files.values(text, wanted=["name"])
        == files.values(text, delimiter=";")
        == [{"name": "tea", "price,EUR": "1,5"}]
    )
    assert files.problem(text, delimiter=";;").field == "delimiter"


@pytest.mark.parametrize(
    "cells",
    [
        ['"Hello" she said', "x"],
        ['"never closed', "y", 'closed here"'],
        ['"Whole"', 'a 12" pipe'],
        ['"Whole"', "x"],
        ["x"] * 30_000 + ['"late', 'end"'],
    ],
)
def test_quotes_in_a_plain_tsv_are_text(files, cells):
    text = "a\tb\n" + "".join(f"{cell}\t1\n" for cell in cells)
    assert [row["a"] for row in files.values(text, "t.tsv")] == cells


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ('a\tb\n"a 12"" pipe"\t1\n', 'a 12" pipe'),
        ('a\tb\n"x\ty"\t1\n', "x\ty"),
        ('a\tb\n"x, y"\t1\n', "x, y"),
        ('"a"\t"b"\n"x"\t1\n', "x"),
        ('a\n"x\ny"\n', "x\ny"),
        ('b\ta\n1\t"def f():\n\treturn 1"\n', "def f():\n\treturn 1"),
    ],
)
def test_quotes_in_a_spreadsheets_tsv_are_syntax(files, text, cell):
    assert [row["a"] for row in files.values(text, "t.tsv")] == [cell]


def test_the_begin_benchmark_has_430_rows(files, public_data):
    rows = list(files.open(str(public_data / "begin_dev_wow.tsv")).rows())
    assert len(rows) == 430
    assert sum(row.values["begin_label"] == "Fully attributable" for row in rows) == 180


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("a,b\n1,2\n3,4,5\n", 3, 'has 3 cells, but the header on line 1 has 2: "5" has no column'),
        ("a,b\n1,2\n3\n", 3, "has 1 cell"),
        ('a,b\n1,2\n"3,4\n5,6\n', 3, "never closed"),
        ('a,b\n"x" y,2\n', 2, "continues after its closing quote"),
        ("a,b,a\n1,2,3\n", 1, "two columns are named `a`"),
        ("t\nMy Name,my_name\n1,2\n", 2, "`My Name` and `my_name` have the same name"),
        ("a,b,c\nx,y,1\nTotal,,1\n", 3, "totals"),
        ("", 1, "empty"),
        ("\ufeff\n,,\n", 1, "empty"),
        ("a,b\n", None, "no rows"),
        (b"a,b\n\xc3\xa9t\xc3\xa9,1\ncaf\xe9,2\n", 3, "not valid UTF-8"),
        (b"\x89PNG\r\n", None, "the file is a binary file"),
        ("<!DOCTYPE html>\n<html>", None, "web page"),
    ],
)
def test_a_fault_names_its_file_and_line(files, text, line, words):
    problem = files.problem(text)
    assert (problem.path.name, problem.line) == ("t.csv", line)
    assert words in problem.message
    assert "t.csv" not in problem.message
    assert str(problem).startswith(f"{problem.path}:{line or ''}")


@pytest.mark.parametrize("piece", ["x" * 1000, "x" * 999 + "\n"])
def test_a_cell_past_the_limit_is_refused(files, piece):
    problem = files.problem('a,b\n1,"' + piece * (MAX_CELL // 1000 + 1) + '"\n')
    assert problem.line == 2
    assert "limit of 16,000,000 characters" in problem.message


@pytest.mark.parametrize(
    ("text", "options", "numbers"),
    [
        ("a;b\n1.234;1,5\n", {}, [1234]),
        ("a;b\n1,234;1,5\n", {}, [1.234]),
        ("a;b\n1.234;0.5\n", {}, [1.234]),
        ("a;b\n1,234;0.5\n", {}, [1234]),
        ("a;b\n0,125;x\n1 234,5;x\n1.234.567;x\n", {}, [0.125, 1234.5, 1234567]),
        ("a;b\n1.234;1,5\n2.5;2\n", {}, [1.234, 2.5]),
        ("a;b\n1.5;x\n2,5;x\n", {}, [1.5, 2.5]),
        ('a,b\n"2,125",x\n1.234,x\n', {}, [2125, 1.234]),
        ('a,b\n"2,125",x\n"0,5",x\n', {}, [2.125, 0.5]),
        ('a,b\n"1,2",x\n"1,2,3",x\n', {}, [None, None]),
        ("a\tb\n1.234\tx\n", {}, [1.234]),
        ("a;b\n1.234;x\n", {"decimal": ","}, [1234]),
        ("a;b\n1.234;x\n", {"decimal": "."}, [1.234]),
        ("a;b\n7;1.234\n", {"wanted": ["a"]}, [7]),
        ("a;b\n" + "1.234;x\n" * 20_000 + "0,5;x\n", {}, [1234] * 20_000 + [0.5]),
    ],
    ids=lambda case: repr(case)[:40],
)
def test_decimal_marks_follow_the_column_and_then_the_file(files, text, options, numbers):
    assert [read_number(row["a"]) for row in files.values(text, **options)] == numbers


@pytest.mark.parametrize(
    "text",
    ["a;b\n1.234;x\n", "a;b\n1,234;x\n", "a\tb\n1,234\tx\n", "a;b;c\n1.234;1,5;2.5\n", 'a,b\n"1,234","1,2"\n'],
)
def test_a_number_that_could_be_read_two_ways_is_an_error(files, text):
    problem = files.problem(text, wanted=["a"])
    assert (problem.field, problem.line) == ("decimal", 2)
    assert "in `a` could be 1234 or 1.234" in problem.message


CELLS = st.text(st.sampled_from('ab é",;\t\n|\\#`'), min_size=1, max_size=8).filter(str.strip)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=6), st.sampled_from(",;\t"), st.sampled_from([0, 1]))
def test_what_a_csv_writer_wrote_is_read_back(session_files, rows, mark, quoting):
    # Quoted only at need, a tab inside a cell can make a file that is also a valid plain TSV.
    assume(quoting or mark != "\t" or not any("\t" in cell for row in rows for cell in row))
    text = io.StringIO()
    csv.writer(text, delimiter=mark, quoting=quoting).writerows([("left", "right"), *rows])
    assert [tuple(row.values()) for row in session_files.values(text.getvalue(), wanted=["left"])] == rows


@pytest.mark.parametrize("last", ["Total,,2 tickets", "Total,2 tickets,6", "Grand total:,2 open tickets,"])
def test_a_last_row_that_counts_the_others_is_totals(files, last):
    assert "totals" in files.problem(f"a,b,c\nx,y,1\nz,w,5\n{last}\n").message


@pytest.mark.parametrize("last", ["Total,5 euros,", "Total,an oil company,2", "sum,2 numbers,added", "Sum,4,6"])
def test_a_last_row_that_only_starts_like_totals_is_data(project, last):
    project.write("t.csv", f"a,b,c\nx,y,1\nz,w,5\n{last}\n")
    assert project.run('dataset d { from: "t.csv" }\neval e { dataset: d, score s = a != "" }').metrics()["s"]["n"] == 3
