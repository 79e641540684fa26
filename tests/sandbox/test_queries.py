"""`same_rows`."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.sandbox import outcomes, scored, write_rows

SHOP = """
    CREATE TABLE orders (name TEXT COLLATE NOCASE, total REAL);
    INSERT INTO orders VALUES ('ann', 0.1), ('bob', 0.2), ('cy', 0.2), ('ann', 0.3), ('Éva', NULL);
"""
NAMES = "SELECT name FROM orders"
PRICED = f"{NAMES} WHERE total > 0"
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT"

# The query, the expected query, and the outcome.
CASES = {
    "the same": (f"```sql\n{NAMES};\n```", NAMES, True),
    "another name for a column": ("SELECT name AS who FROM orders", NAMES, True),
    "any order": (f"{NAMES} ORDER BY name DESC", NAMES, True),
    "an order only inside": (f"{NAMES} ORDER BY 1 DESC", f"SELECT * FROM ({NAMES} ORDER BY 1) -- ORDER BY", True),
    "an order in a text": ("SELECT 'order by' UNION ALL SELECT 'a'", "SELECT 'a' UNION ALL SELECT 'order by'", True),
    "the wrong order": (f"{NAMES} ORDER BY name DESC", f"{NAMES} order\nby name;", False),
    "ties in another order": (f"{PRICED} ORDER BY total, name DESC", f"{PRICED} ORDER BY total", True),
    "more than ties reordered": (f"{PRICED} ORDER BY name", f"{PRICED} ORDER BY total", False),
    "a tie at the limit": (f"{PRICED} ORDER BY total, name DESC LIMIT 2", f"{PRICED} ORDER BY total LIMIT 2", True),
    "a tie at an offset": ("SELECT 'cy'", f"{PRICED} ORDER BY total LIMIT 1 OFFSET 1", True),
    "no tie at an offset": ("SELECT 'ann'", f"{PRICED} ORDER BY total LIMIT 1, 1", False),
    "a tied row twice": ("VALUES ('ann'), ('bob'), ('bob')", f"{PRICED} ORDER BY total LIMIT 3", False),
    "without duplicates": ("SELECT DISTINCT name FROM orders", NAMES, False),
    "other duplicates": ("VALUES (1), (1), (2)", "VALUES (1), (2), (2)", False),
    "a column more": ("SELECT * FROM orders WHERE 0", f"{NAMES} WHERE 0", False),
    "a rounding error": ("SELECT 0.1 + 0.2, 1.0", "SELECT 0.3, 1", True),
    "a rounding error at the last digit": ("SELECT 0.1234567890125 + 3e-17", "SELECT 0.1234567890125 - 3e-17", True),
    "a small difference": ("SELECT 0.1234567891", "SELECT 0.1234567892", False),
    "a near number": ("SELECT 0.30001", "SELECT 0.3", False),
    "a text for a number": ("SELECT '1'", "SELECT 1", False),
    "a mistake": ("SELECT nme FROM orders", NAMES, False),
    "no query": ("I do not know.", NAMES, False),
    "only a comment": ("-- nothing", f"{NAMES} WHERE 0", False),
    "two statements": (f"SELECT 1; {NAMES}", NAMES, False),
    "a change": ("DELETE FROM orders RETURNING name", NAMES, False),
    "an attached file": ("ATTACH 'other.db' AS other", NAMES, False),
    "a copy": ("VACUUM INTO 'other.db'", NAMES, False),
    "endless rows": (f"{ENDLESS} i FROM n", NAMES, False),
    "a broken expected query": (NAMES, "SELECT nme FROM orders", "unscored"),
    "both broken alike": ("SELECT nme FROM orders", "SELECT nme FROM orders", "unscored"),
    "no expected query": (NAMES, None, "skipped"),
}


@pytest.fixture
def shop(project):
    with closing(sqlite3.connect(project.folder / "shop.db")) as database:
        database.executescript(SHOP)
    return project.folder / "shop.db"


def test_rows_are_compared(project, bubblewrap, shop):
    before = shop.read_bytes()
    cases = {name: {"answer": query, "gold": gold} for name, (query, gold, _) in CASES.items()}
    scores = scored(project, 'same_rows(code(output), gold, db: "shop.db")', cases)
    assert outcomes(scores) == {name: outcome for name, (_, _, outcome) in CASES.items()}
    assert scores["a mistake"]["reasoning"] == "the query fails: no such column: nme"
    assert scores["the wrong order"]["reasoning"] == "the rows are in another order"
    assert scores["other duplicates"]["reasoning"] == "it gives the row [1], and lacks [2]"
    assert "not authorized" in scores["an attached file"]["reasoning"]
    assert "readonly" in scores["a change"]["reasoning"]
    assert "the expected query fails" in scores["a broken expected query"]["reason"]
    assert shop.read_bytes() == before


def test_whose_query_takes_too_long_decides(project, bubblewrap, shop):
    slow = f"{ENDLESS} count(*) FROM n"
    cases = {"query": {"answer": slow, "gold": "SELECT 1"}, "expected": {"answer": "SELECT 1", "gold": slow}}
    scores = scored(project, 'same_rows(output, gold, db: "shop.db", timeout: 1.5)', cases)
    assert outcomes(scores) == {"query": False, "expected": "unscored"}
    assert scores["query"]["reasoning"] == "the query did not finish in 1.5 s"


@pytest.mark.parametrize("sandbox", ["true", "false"])
def test_each_row_may_name_a_database_a_script_or_one_that_is_in_use(project, bubblewrap, shop, sandbox):
    project.write("shop.sql", SHOP.encode("utf-16"))
    project.write("notes.db", "These are no tables.\n" * 20)
    with closing(sqlite3.connect(project.folder / "open.db")) as database:
        database.executescript(f"PRAGMA journal_mode = WAL; {SHOP}")
        names = ("shop.db", "shop.sql", "open.db", "notes.db")
        cases = {name: {"answer": "SELECT 'Éva'", "gold": f"{NAMES} WHERE total IS NULL"} for name in names}
        scores = scored(project, "same_rows(output, gold, db: id)", cases, fields=f"sandbox: {sandbox}")
    assert outcomes(scores) == {"shop.db": True, "shop.sql": True, "open.db": True, "notes.db": "unscored"}


@pytest.mark.parametrize(
    ("db", "message"),
    [
        ('"shops.db"', 'there is no file "shops.db" help: did you mean `shop.db`?'),
        ("place", 'data.jsonl:2: "../shop.db" is outside the project\'s folder'),
        ("output", "`db` must come from the row or the spec"),
    ],
)
def test_a_bad_database_is_found_before_the_run(project, shop, db, message):
    write_rows(project, [{"answer": NAMES, "place": place} for place in ("shop.db", "../shop.db")])
    ran = project.run(f"""
        dataset d {{ from: "data.jsonl" }}
        target t {{ output: answer }}
        eval e {{ dataset: d, targets: [t], score s = same_rows(output, "SELECT 1", db: {db}) }}
    """)
    assert ran.code == 2
    for part in message.split(" help: "):
        assert part in ran.said
