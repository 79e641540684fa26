"""`files`: documents as rows."""

import pytest

GUIDE = """\
---
title: Kettles
---
Read this first.

# Kettle

## Returns

Within 14 days.

```sh
# not a heading
```

> # Nor is this

Größe & weight
--------------
One litre.

## Returns ##
Ask the shop.

### Abroad
By post.

<!-- ### Obsolete
By fax. -->

## Later

<!-- TODO -->
"""


def rows_of(project, fields):
    ran = project.run(f"dataset docs {{ {fields} }}\neval e {{ dataset: docs, score long = words(text) > 3 }}")
    assert (ran.code, ran.notices("blocker")) == (0, set()), ran.said
    return project.rows()


def test_each_file_is_a_row_keyed_by_its_path(project):
    project.write("docs/b.md", "```\na, b\n```\n")
    project.write("docs/deep/a.txt", "One, two, three, four.\n")
    project.write("docs/empty.md", "")
    assert [(row["key"], row["row"], "cluster" in row) for row in rows_of(project, 'files: "docs/**/*"')] == [
        ("docs/b.md", {"path": "docs/b.md", "text": "```\na, b\n```"}, False),
        ("docs/deep/a.txt", {"path": "docs/deep/a.txt", "text": "One, two, three, four."}, False),
        ("docs/empty.md", {"path": "docs/empty.md", "text": ""}, False),
    ]


@pytest.mark.parametrize(
    ("saved", "more"),
    [
        (GUIDE.encode(), ""),
        (GUIDE.replace("\n", "\r\n").encode("utf-8-sig"), ""),
        (GUIDE.replace("\n", "\r").encode("utf-16"), ""),
        (GUIDE.encode("cp1252"), ', encoding: "cp1252"'),
    ],
)
def test_sections_are_split_at_the_documents_own_headings(project, saved, more):
    project.write("guide.md", saved)
    rows = rows_of(project, f'files: "*.md", split: "headings"{more}')
    assert [(row["key"], row["row"]["heading"], row["row"]["text"]) for row in rows] == [
        ("guide.md", "", "Read this first."),
        (
            "guide.md#returns",
            "Kettle > Returns",
            "## Returns\n\nWithin 14 days.\n\n```sh\n# not a heading\n```\n\n> # Nor is this",
        ),
        ("guide.md#größe-&-weight", "Kettle > Größe & weight", "Größe & weight\n--------------\nOne litre."),
        ("guide.md#returns~2", "Kettle > Returns", "## Returns ##\nAsk the shop."),
        ("guide.md#returns/abroad", "Kettle > Returns > Abroad", "### Abroad\nBy post."),
    ]
    assert {row["cluster"] for row in rows} == {"guide.md"}


@pytest.mark.parametrize(
    ("name", "content", "fields", "message"),
    [
        ("a.md", b"# Returns\n\nYes, you can.\n", 'from: "*.md"', "write `files` in place of `from`"),
        ("a.txt", b"Returns\nYou can\n", 'from: "*.txt"', "write `files` in place of `from`"),
        ("a.pdf", b"%PDF-1.7", 'files: "a.*"', "a PDF document"),
        ("a.md", "Größe".encode("cp1252"), 'files: "*.md"', "a.md:1: the line is not valid UTF-8"),
        ("a.md", b"word " * 3_200_001, 'files: "*.md"', "larger than the limit of 16 MB"),
        ("docs/a.md", b"x", 'files: "docs"', 'as in "docs/*.md"'),
        ("a.csv", b"text\nx\n", 'from: "a.csv", split: "headings"', "`split` has no effect without `files`"),
        ("a.md", b"x", 'files: "a.md", split: "pages"', "headings"),
    ],
    ids=range(8),
)
def test_what_cannot_be_read_as_documents_is_refused(project, name, content, fields, message):
    project.write(name, content)
    project.write("s.eval", f"dataset docs {{ {fields} }}\neval e {{ dataset: docs, score long = words(text) > 3 }}")
    ran = project.cli("check", "s.eval")
    assert ran.code == 2
    assert message in ran.said


def test_a_table_in_a_markdown_fence_is_still_a_table(project):
    project.write("a.md", "```csv\nid,text\n1,one\n2,two\n```\n")
    assert [row["row"]["text"] for row in rows_of(project, 'from: "a.md"')] == ["one", "two"]
