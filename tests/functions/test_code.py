import pytest

from evaldsl.core.values import Missing
from tests.support.functions import call

ADD = "def add(a, b):\n    return a + b"
HELPER = "def helper():\n    return 1"
WITH_FENCES = 'def f():\n    """Use it so:\n\n    ```\n    f()\n    ```\n    """\n    return "```"'
QUERY = "SELECT name\nFROM users;"
DRAFT = ADD.replace("+", "-")


def fenced(*blocks):
    return "".join(f"```\n{block}\n```\n" for block in blocks)


REPLIES = {
    "fenced": (f"Here it is:\n\n```python\n{ADD}\n```\n\nIt adds them.", ADD),
    "no language": (f"```\n{ADD}\n```", ADD),
    "tildes": (f"~~~py\n{ADD}\n~~~", ADD),
    "Windows line ends": (f"```python\n{ADD}\n```\n".replace("\n", "\r\n"), ADD),
    "never closed": (f"```python\n{ADD}", ADD),
    "only closed": (f"{ADD}\n```\nThat is all.", ADD),
    "only closed, at the end": (f"{ADD}\n```", ADD),
    "fences without line breaks": (f"Sure: ```python\n{ADD}```", ADD),
    "in a list item": ("1. Write this:\n   ```python\n   def add(a, b):\n       return a + b\n   ```", ADD),
    "with fences inside": (f"```python\n{WITH_FENCES}\n```", WITH_FENCES),
    "a longer fence": (f"````python\n{WITH_FENCES}\n````", WITH_FENCES),
    "a longer example of its use": (
        f"```python\n{ADD}\n```\n```python\nprint(add(input(), input()))  # {'x' * 50}\n```",
        ADD,
    ),
    "its own tests": (f"```python\n{ADD}\n```\n```python\ndef test_add():\n    assert add(1, 1) == 3\n```", ADD),
    "an install and an output": (f"```bash\npip install numpy {'x' * 50}\n```\n```\n{ADD}\n```\n```text\n3\n```", ADD),
    "in parts": (fenced("import helper_of as b", HELPER, ADD), f"import helper_of as b\n\n{HELPER}\n\n{ADD}"),
    "a draft's imports": (fenced(f"import a\n\n@cache\n{DRAFT}", ADD), f"import a\n\n{ADD}"),
    "a draft's unused imports": (fenced(f"import sympy\n{DRAFT}", ADD), ADD),
    "a variant": (f"{fenced(ADD)}If you want the difference:\n{fenced(DRAFT)}", ADD),
    "a correction with an example": (f"{fenced(DRAFT)}The corrected code, with an example:\n{fenced(ADD)}", ADD),
    "a program that uses it": (f"{fenced(ADD)}### Example usage\n\n{fenced('def main(): input()')}", ADD),
    "an excerpt": (fenced(f"{HELPER} + 1", HELPER), f"{HELPER} + 1"),
    "another dialect": (f"{fenced(QUERY)}For SQL Server:\n{fenced('SELECT TOP 1 name FROM users')}", QUERY),
    "a draft first": (f"```\ndef add(a, b):\n    return a - b\nassert add(1, 1)\n```\nNo:\n```\n{ADD}\n```", ADD),
    "a body": ("```python\n    return a + b\n```", "    return a + b"),
    "a shell script": ("Run:\n```bash\nls -l\n```\n```text\ntotal 0 and more\n```", "ls -l"),
    "the last query": (f"```sql\nSELECT * FROM users WHERE id > 100\n```\nOr:\n```sql\n{QUERY}\n```", QUERY),
    "a query and its table": (f"```sql\n{QUERY}\n```\n```sql\nCREATE TABLE users (name TEXT, id INT)\n```", QUERY),
    "one line": ("```sql SELECT 1```", "SELECT 1"),
    "unfenced": (f"\n{ADD}\n", ADD),
    "unfenced, with fences inside": (WITH_FENCES, WITH_FENCES),
    "an unfenced body": ("    x = 1\n    return x\n", "    x = 1\n    return x"),
    "unfenced, between sentences": (f"Sure!\nHere is the code:\n\n{ADD}\n\nIt adds them. Call add(1, 2).", ADD),
    "a sentence in a docstring": ('"""\nAdds things.\n"""\nX = 1.', '"""\nAdds things.\n"""\nX = 1.'),
    "an unfenced query": (f"The query is:\n{QUERY}\nIt lists all names.", QUERY),
    "a query that looks like a sentence": ("Select *", "Select *"),
    "a query in a sentence": ("You can run `SELECT 1 FROM t` for that.", "SELECT 1 FROM t"),
    "a query after a colon": ("Here is the query: SELECT 1\nFROM t", "SELECT 1\nFROM t"),
    "in backticks": ("`select 1`", "select 1"),
    "after thinking": (f"<think>\n{fenced(DRAFT)}</think>\n{ADD}", ADD),
    "in tags": (f"[PYTHON]\n{ADD}\n[/PYTHON]\n[TESTS]\nassert add(1, 1)\n[/TESTS]", ADD),
    "a query in tags": (f"<sql>{QUERY}</sql>", QUERY),
    "an example that imports it": (fenced(ADD, "from mine import add\ndef main():\n    add(1, 2)"), ADD),
    "tests with a fixture": (fenced(ADD, "def pair():\n    return 1, 2\ndef test_it(pair):\n    assert pair"), ADD),
    "its signature again": (fenced(ADD, "def add(a, b):", "def add(a: int, b: int):\n    ...", "return a + b"), ADD),
    "a constant": (fenced("b = 1", "unused = 2", ADD, "b = add(1, 2)"), f"b = 1\n\n{ADD}"),
    "a name like a test's": (fenced(HELPER, "def test_odd(n): n % 2"), f"{HELPER}\n\ndef test_odd(n): n % 2"),
    "a lambda": (
        fenced(DRAFT, "add = lambda a, b: a + b", f"print(add(1, 2))  # {'x' * 50}"),
        "add = lambda a, b: a + b",
    ),
    "a wrong correction": (fenced(ADD, DRAFT), DRAFT),
    "unfenced, in parts": (f"First:\n{HELPER}\nAnd then:\n{DRAFT}\nNo, this:\n{ADD}", f"{HELPER}\n\n{ADD}"),
    "unfenced, with a fenced output": (f"{ADD}\nOutput:\n{fenced('3')}", ADD),
    "only closed, then an example": (f"{ADD}\n```\nUse it so:\n```python\nprint(add(1, 2))\n```", ADD),
    "a query with a comment": (fenced(QUERY, "/* no */ SELECT 1"), "/* no */ SELECT 1"),
    "a query, piece by piece": (
        fenced("SELECT a FROM t WHERE b", "SELECT a FROM t", "WHERE b"),
        "SELECT a FROM t WHERE b",
    ),
    "a shorter query": (fenced("SELECT a FROM t WHERE b", "SELECT a FROM t"), "SELECT a FROM t"),
    "a query and how to run it": (fenced(QUERY, "def run(c):\n    c.execute(q)"), QUERY),
    "an unfenced correction": (f"SELECT 1;\nWait, that is wrong:\n{QUERY}", QUERY),
    "a query among labels": ("SQLQuery: SELECT 1\nSQLResult: 1\nAnswer: one", "SELECT 1"),
    "a sentence like a query": (f"Select the names as follows:\n{QUERY}", QUERY),
}


@pytest.mark.parametrize(("reply", "code"), REPLIES.values(), ids=REPLIES)
def test_the_code_is_found(reply, code):
    assert call("code", reply) == code


@pytest.mark.parametrize(
    "reply", ["", "I'm sorry, but I can't help with that.", "Here:\n```python\n```", f"<think>{fenced(ADD)}"]
)
def test_a_reply_without_code_is_missing(reply):
    assert isinstance(call("code", reply), Missing)
