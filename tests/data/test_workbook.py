import datetime
import io
import zipfile

import openpyxl
import pytest

from evaldsl.core.values import SheetNumber, read_number


def workbook(edit=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if edit:
        edit(book)
    book.save(data := io.BytesIO())
    return data.getvalue()


MOMENT = datetime.datetime(2024, 3, 5, 14, 7, 9)
SHOWN = [
    (3, "General", "3"),
    (0.1 + 0.2, "General", "0.3"),
    (0.00001, "General", "0.00001"),
    (0, "General", "0"),
    (123456789012345, "General", "123456789012345"),
    (True, "General", "TRUE"),
    ("007", "@", "007"),
    (" a\nb ", "General", " a\nb "),
    ("#N/A", "General", "#N/A"),
    (420, "00000", "00420"),
    (12345678, "000\\-00\\-0000", "012-34-5678"),
    (1.1, "0.00", "1.10"),
    (2.675, "0.00", "2.68"),
    (0.07, "0%", "7%"),
    (0.1234, "0.0%", "12.3%"),
    (-1234.5, "#,##0.00_);[Red](#,##0.00)", "-1,234.50"),
    (1234.5, '"$"#,##0.00', "$1,234.50"),
    (3, "0.00\\ [$€-407]", "3.00 €"),
    (12345, "0.00E+00", "1.23E+04"),
    (1.5, "# ?/?", "1.5"),
    (1500, "#,##0,", "1500"),
    (MOMENT.date(), "mm-dd-yy", "2024-03-05"),
    (MOMENT.date(), "dd.mm.yyyy", "05.03.2024"),
    (MOMENT.date(), "[$-409]dddd, mmmm d, yyyy;@", "Tuesday, March 5, 2024"),
    (MOMENT, "yyyy-mm-dd hh:mm:ss", "2024-03-05 14:07:09"),
    (MOMENT.time(), "h:mm AM/PM", "2:07 PM"),
    (datetime.timedelta(hours=26, minutes=5), "[h]:mm:ss", "26:05:00"),
]


def test_cells_read_as_the_sheet_shows_them(files):
    def set_formats(book):
        for row, (_, code, _) in enumerate(SHOWN, 2):
            book["data"].cell(row, 1).number_format = code

    rows = files.values(workbook(set_formats, data=[["a"], *([value] for value, _, _ in SHOWN)]), "t.xlsx")
    assert [row["a"] for row in rows] == [text for _, _, text in SHOWN]
    assert {type(row["a"]) for row in rows} == {str, SheetNumber}


def test_the_table_is_found_on_its_sheet_under_its_title(files):
    data = workbook(notes=[["Read me"], ["first"]], data=[[], [None, "Tickets"], [], [None, "Q", "N"], [None, "a", 1]])
    (row,) = files.table(data, "t.xlsx", wanted=["q"]).rows()
    assert (row.values, row.place) == ({"Q": "a", "N": "1"}, "t.xlsx:5")


def test_sheets_that_fit_equally_are_settled_by_the_field(files):
    data = workbook(March=[["q"], ["a"]], April=[["q"], ["b"]])
    assert files.problem(data, "t.xlsx", wanted=["q"]).field == "sheet"
    assert files.values(data, "t.xlsx", sheet="april") == [{"q": "b"}]
    assert files.problem(data, "t.xlsx", sheet="Apirl").hint == "did you mean `April`?"


def test_decimal_commas_count_only_in_text_cells(files):
    rows = files.values(workbook(data=[["a"], ["1,5"], ["1.234"], [1.234]]), "t.xlsx")
    assert [read_number(row["a"]) for row in rows] == [1.5, 1234, 1.234]


def test_a_formula_without_a_value_is_an_error_where_it_is_used(files):
    data = workbook(data=[["a", "b"], [1, "=A2+1"]])
    problem = files.problem(data, "t.xlsx", wanted=["b"])
    assert (problem.line, problem.message) == (2, "the formula in `b` has never been calculated")
    assert files.problems(data, "t.xlsx", wanted=["a"]) == []


def test_a_sheet_that_spans_too_much_is_refused(files):
    data = workbook(lambda book: book["data"].cell(1_000_000, 16_000, "stray"), data=[["a"], [1]])
    assert "limit of 20,000,000 cells" in files.problem(data, "t.xlsx").message


def test_a_zip_bomb_is_refused(files):
    data = io.BytesIO(workbook(data=[["a"], [1]]))
    with zipfile.ZipFile(data, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive, archive.open("big", "w") as big:
        for _ in range(51):
            big.write(bytes(10**7))
    assert "limit of 500 MB" in files.problem(data.getvalue(), "t.xlsx").message


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (workbook(data=[["a"], [1]])[:900], "damaged"),
        (workbook(data=[]), "empty"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "password"),
        (b"a,b\n1,2\n", "contains text"),
    ],
    ids=["cut off", "empty", "old", "renamed"],
)
def test_what_is_no_usable_workbook_says_why(files, data, words):
    assert words in files.problem(data, "t.xlsx").message
