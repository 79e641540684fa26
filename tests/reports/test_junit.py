from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from evaldsl.reports.junit import JUnitCase, Suite, junit_xml
from tests.support.reports import HOSTILE, interrupt, write_hostile, write_pair

SCHEMA = etree.XMLSchema(file=str(Path(__file__).with_name("junit.xsd")))


def valid(text):
    root = etree.fromstring(text.encode())
    SCHEMA.assertValid(root)
    for element in (root, *root):
        counts = [len(element.findall(f".//{tag}")) for tag in ("testcase", "failure", "error")]
        assert [int(element.get(name)) for name in ("tests", "failures", "errors")] == counts
    return root


def written(project):
    return valid((project.folder / "out.xml").read_text(encoding="utf-8"))


def test_the_schema_refuses_what_readers_would():
    assert not SCHEMA.validate(etree.fromstring('<testsuites><testsuite name="no counts"/></testsuites>'))


@pytest.mark.parametrize(
    ("require", "code", "failures", "errors"),
    [
        ("", 0, 0, 0),
        ("require right > 0.1", 0, 0, 0),
        ("require right.change.high >= 0", 1, 1, 0),
        ("require right > 1", 1, 2, 0),
        ('require share["absent"] > 0', 3, 0, 3),
        ("score broken = 1 / (right - right)", 3, 0, 1),
    ],
)
def test_it_fails_exactly_when_the_exit_code_does(project, require, code, failures, errors):
    write_pair(project, require=require)
    assert project.run(None, "--out", "out.xml").code == code
    root = written(project)
    assert (int(root.get("failures")), int(root.get("errors"))) == (failures, errors)


def test_a_failure_names_its_requirement_its_target_and_its_reason(project):
    write_pair(project)
    project.run(None, "--out", "out.xml")
    [failure] = written(project).findall(".//failure")
    case = failure.getparent()
    assert (case.get("name"), case.get("classname")) == ("right.change.high >= 0", "parcels.new")
    assert "misses the limit by" in failure.get("message")


def test_the_times_of_the_cases_add_up_to_the_runs(project):
    write_pair(project)
    seconds = project.run(None, "--out", "out.xml").json["seconds"]
    root = written(project)
    assert sum(map(float, root.xpath("//testcase/@time"))) == float(root.get("time")) == round(seconds, 3)


def test_a_requirement_with_nothing_to_compare_with_is_skipped_in_a_baseline(project):
    write_pair(project)
    assert project.run(None, "--target", "old", "--baseline", "--out", "out.xml").code == 0
    assert len(written(project).findall(".//skipped")) == 1


def test_an_interrupted_run_is_an_error(project):
    write_pair(project, require="")
    project.run()
    interrupt(project)
    project.cli("report", "--out", "out.xml")
    assert written(project).get("errors") == "1"


def test_data_stays_text(project, provider):
    write_hostile(project, provider)
    assert project.run(None, "--out", "out.xml").code == 3
    assert HOSTILE[0] in written(project).find(".//error").text


@pytest.mark.parametrize("text", HOSTILE)
def test_a_message_reads_as_it_was_written(text):
    failure = valid(junit_xml([Suite(text, [JUnitCase(text, text, "failed", text)])])).find(".//failure")
    spelt = r"\x1b[31mred\x1b[0m \x00\x07 \u202eback \uffff" if "\x1b" in text else text
    assert failure.text == failure.get("message") == failure.getparent().get("name") == spelt


@given(st.text(st.characters()), st.sampled_from(["passed", "failed", "error", "skipped"]))
def test_any_text_gives_a_valid_file(text, outcome):
    assert valid(junit_xml([Suite(text, [JUnitCase(text, text, outcome, text, text)])])).get("tests") == "1"
