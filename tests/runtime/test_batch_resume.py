"""Batches outlive the run that sent them, and are paid for once."""

import asyncio
import shlex
import signal

import pytest

import evaldsl
from tests.support.calls import CLAUDE, GPT, batch_providers, echo, wait_until, write_batch_spec
from tests.support.provider import Answer

PRICED = "price: { input: 1, output: 1 }, max_tokens: 9"


def left_uncollected(project, provider, *flags):
    """A run that stops once it has sent its first batch."""
    provider.answer, provider.batches.faults["poll"] = echo, [401]
    ran = project.run(None, "--batch", *flags)
    assert (ran.code, "A batch is still running at the provider" in ran.err) == (3, True)


@pytest.mark.slow
def test_after_ctrl_c_the_printed_command_collects_the_batch(project, provider):
    provider.answer, provider.batches.held = echo, True
    write_batch_spec(project, provider, score="fits(output)")
    process = project.start("run", "spec.eval", "--batch", "--no-cache")
    wait_until(lambda: "poll" in provider.batches.calls, process)
    process.send_signal(signal.SIGINT)
    out, err = process.communicate(timeout=60)
    *_, said, command = err.splitlines()  # a slow start also prints progress
    assert (process.returncode, out, "A batch is still running at the provider" in said) == (130, "", True)
    provider.batches.held = False
    ran = project.cli(*shlex.split(command)[1:], "--json")
    assert (ran.code, ran.json["usage"]["calls"], provider.batches.sizes, provider.requests) == (0, 6, [3, 3], [])


@pytest.mark.slow
def test_a_kill_before_the_ids_are_stored_costs_nothing(project, hosted):
    hosted.answer, batches = echo, hosted.batches
    spec = f"""
        model gpt {{ id: "{GPT}" }}
        model claude {{ id: "{CLAUDE}" }}
        dataset rows {{ rows: [{{ q: "a" }}, {{ q: "b" }}] }}
        target asked {{ model: [gpt, claude], user: "{{{{ q }}}}" }}
        eval main {{ dataset: rows, targets: [asked], score good = output == q }}
    """
    project.write("spec.eval", spec)
    batches.faults["create"] = ["hang", "hang"]
    process = project.start("run", "spec.eval", "--batch")
    wait_until(lambda: len(batches.created) == 2, process)
    process.kill()
    process.communicate()
    # Meanwhile others send batches of the same size, which are listed before ours.
    assert project.run(None, "--batch", "--store", "elsewhere").code == 0
    for batch in batches.created[:2]:
        batch.created -= 600  # the provider's clock is behind
    ran = project.run(None, "--resume")
    assert (ran.code, ran.json["usage"]["calls"], batches.sizes) == (0, 4, [2] * 4)
    assert [batch.status for batch in batches.created] == ["completed"] * 4


@batch_providers
def test_the_same_command_collects_what_was_sent_and_sends_the_rest(project, provider, id):
    write_batch_spec(project, provider, id, rows=5)
    left_uncollected(project, provider, "--limit", 3)
    assert project.cli("plan", "spec.eval", "--batch", "--json").json["models"]["bot"]["calls"]["high"] == 2
    assert project.run(None, "--batch", "--limit", 1).code == 0
    assert (project.run(None, "--batch").code, provider.batches.sizes) == (0, [3, 2])


def test_a_batch_that_was_sent_is_collected_whatever_is_left_of_the_budget(project, provider):
    write_batch_spec(project, provider, score="fits(output)", fields=PRICED)
    left_uncollected(project, provider, "--budget", 1)
    ran = project.run(None, "--resume", "--budget", 0)
    assert (ran.code, ran.json["usage"]["calls"], provider.batches.sizes) == (3, 3, [3])


def test_a_live_run_warns_of_the_batches_that_it_would_pay_for_again(project, provider):
    write_batch_spec(project, provider)
    left_uncollected(project, provider)
    assert "left 3 requests in batches" in project.run(None, "--limit", 1).err
    assert project.run(None, "--batch", "--limit", 1).code == 0
    assert ("left 2 requests in batches" in project.run().err, provider.requests) == (True, [])


def test_a_batch_or_results_that_the_provider_no_longer_has_are_sent_again_after_one_warning(project, provider):
    write_batch_spec(project, provider, fields="retries: 1")
    left_uncollected(project, provider)
    provider.batches.faults.update(poll=[404] * 2, download=[404] * 2)
    assert "resume with the API key that created the batch;" in project.run(None, "--resume").json["stopped"]
    assert (project.run(None, "--resume").code, provider.batches.sizes) == (0, [3, 3])


def test_a_stored_batch_that_was_never_created_is_sent_only_within_the_budget(project, provider):
    provider.answer = echo
    provider.batches.faults.update(create=[500], list=[401])
    write_batch_spec(project, provider, fields=f"retries: 1, {PRICED}")
    assert project.run(None, "--batch").code == 3
    assert (project.run(None, "--resume", "--budget", 0).code, provider.batches.sizes) == (3, [])
    assert (project.run(None, "--resume", "--budget", 1).code, provider.batches.sizes) == (0, [3])


@batch_providers
def test_a_cancelled_batch_gives_its_replies_and_is_not_sent_again(project, provider, id):
    write_batch_spec(project, provider, id)
    left_uncollected(project, provider)
    (batch,) = provider.batches.created
    answers = [Answer("question 1"), Answer(hang=True), Answer(hang=True)]
    provider.batches.end(
        batch, "cancelled", [(*it, answer) for it, answer in zip(batch.requests, answers, strict=True)]
    )
    assert (project.run(None, "--resume").json["usage"]["calls"], provider.batches.sizes) == (1, [3])
    assert project.rows()[2]["failure"]["reason"].endswith("the batch was cancelled at the provider")


@pytest.mark.parametrize(("id", "status"), [(GPT, "expired"), (CLAUDE, "completed")])
def test_a_missing_result_stops_each_run_until_it_can_be_read(project, provider, id, status):
    write_batch_spec(project, provider, id, fields="retries: 0")
    left_uncollected(project, provider)
    batches = provider.batches
    results = [(name, seen, Answer(seen.prompt)) for name, seen in batches.created[0].requests]
    batches.rewrite = lambda lines: lines[1:]
    batches.end(batches.created[0], status, results)
    for calls in (2, 0):
        ran = project.run(None, "--resume")
        assert (ran.code, ran.json["usage"]["calls"], "its 1 unread request;" in ran.json["stopped"]) == (
            3,
            calls,
            True,
        )
    batches.rewrite = list
    batches.end(batches.created[0], status, results)
    ran = project.run(None, "--resume")
    assert (ran.code, ran.json["usage"]["calls"], batches.sizes) == (0, 1, [3])


def test_a_result_that_is_lost_for_good_can_be_given_up(project, provider):
    provider.answer = lambda seen: Answer(seen.prompt, drop=seen.prompt == "question 2")
    write_batch_spec(project, provider, fields="retries: 0")
    command = project.run(None, "--batch").json["stopped"].split("`evaldsl ")[1].partition("`")[0]
    assert project.cli(*command.split()).code == 0
    provider.answer = echo
    assert (project.run().code, [seen.prompt for seen in provider.requests]) == (0, ["question 2"])


def test_runs_at_once_buy_each_request_once_and_report_its_cost_once(project, provider):
    failures = [Answer(status=500)]

    def answer(seen):
        if seen.prompt == "question 2" and failures:
            return failures.pop()
        return Answer(echo(seen), usage=(1000, 1000))

    async def run_all():
        spec = project.folder / "spec.eval"
        return await asyncio.gather(*(evaldsl.arun(spec, batch=True, limit=limit) for limit in (2, 4, 4)))

    provider.answer = answer
    write_batch_spec(project, provider, rows=4, score="fits(output)", fields=PRICED)
    usages = [result.usage for result in asyncio.run(run_all())]
    assert sum(provider.batches.sizes) == 8 + 1
    assert [usage.calls + usage.cached for usage in usages] == [4, 8, 8]
    assert (sum(usage.calls for usage in usages), sum(usage.cost for usage in usages)) == (8, pytest.approx(0.008))
    assert not list(project.folder.glob(".evaldsl/*.batch"))
