"""Batches outlive the run that sent them, and are paid for once."""

import shlex
import signal

from tests.support.calls import CLAUDE, GPT, batch_providers, echo, wait_until, write_batch_spec
from tests.support.provider import Answer


def left_uncollected(project, provider, *flags):
    """A run that stops once it has sent its first batch."""
    provider.answer, provider.batches.faults["poll"] = echo, [401]
    ran = project.run(None, "--batch", *flags)
    assert (ran.code, "A batch is still running at the provider" in ran.err) == (3, True)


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
    write_batch_spec(project, provider, score="fits(output)", fields="price: { input: 1, output: 1 }, max_tokens: 9")
    left_uncollected(project, provider, "--budget", 1)
    ran = project.run(None, "--resume", "--budget", 0)
    assert (ran.code, ran.json["usage"]["calls"], provider.batches.sizes) == (3, 3, [3])


def test_a_live_run_warns_of_the_batches_that_it_would_pay_for_again(project, provider):
    write_batch_spec(project, provider)
    left_uncollected(project, provider)
    assert "left 3 requests in batches" in project.run(None, "--limit", 1).err


def test_a_batch_that_the_provider_no_longer_has_is_sent_again_after_one_warning(project, provider):
    write_batch_spec(project, provider, fields="retries: 1")
    left_uncollected(project, provider)
    provider.batches.faults["poll"] = [404] * 4
    assert "resume with the API key that created the batch;" in project.run(None, "--resume").json["stopped"]
    assert (project.run(None, "--resume").code, provider.batches.sizes) == (0, [3, 3])


def test_a_stored_batch_that_was_never_created_is_sent_only_within_the_budget(project, provider):
    provider.answer = echo
    provider.batches.faults.update(create=[500], list=[401])
    write_batch_spec(project, provider, fields="price: { input: 1, output: 1 }, max_tokens: 9")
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
