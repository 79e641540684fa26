"""The local backend. Its tests share one file, so that only one worker loads torch for them."""

import asyncio
import json
import math
import signal
import subprocess
import sys

import pytest
from evaldsl_backends.local import LocalBackend

from evaldsl.backend import BackendError, Endpoint, Fault, Request, load_backend
from evaldsl.core.errors import EvaldslError, MissingExtra
from evaldsl.testing import BackendContract
from tests.support.backends import ask, send, send_all

T5, CHAT, GPT2 = "google/flan-t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
QUESTIONS = ["Is ice cold?", "Answer yes or no. Is the moon, which circles the earth, made of green cheese?"]
real_model = pytest.mark.model


def local(model):
    return LocalBackend(Endpoint(model))


@real_model
class TestLocal(BackendContract):
    backend = load_backend("local")
    kinds = ("chat", "likelihood")

    @pytest.fixture
    def endpoint(self):
        return Endpoint(T5)

    @pytest.fixture
    def failing_endpoint(self, tmp_path):
        return Endpoint(str(tmp_path))


def test_check_names_the_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(MissingExtra, match=r"\[local\]"):
        local(T5).check()


def test_a_base_url_is_not_ignored():
    with pytest.raises(EvaldslError, match="`base_url`"):
        LocalBackend(Endpoint(T5, "http://localhost:8000")).check()


def test_fields_that_it_lacks_are_named():
    request = ask(settings={"reasoning_effort": "low"}, schema={"type": "object"})
    with pytest.raises(BackendError, match="`reasoning_effort` or `schema`") as error:
        asyncio.run(local(T5).send(request))
    assert error.value.fault is Fault.UNSUPPORTED


@real_model
def test_a_chat_model_answers_stops_and_says_when_it_is_cut_off():
    settings = [{"max_tokens": 20}, {"max_tokens": 3}, {"max_tokens": 20, "stop": [" is"]}]
    whole, cut, stopped = send_all(local(CHAT), [ask("What is the capital of France?", settings=s) for s in settings])
    assert (whole.text, whole.finish) == ("The capital of France is Paris.", "stop")
    assert (cut.text, cut.finish, cut.output_tokens) == ("The capital of", "length", 3)
    assert (stopped.text, stopped.finish) == ("The capital of France", "stop")


@pytest.mark.slow
@real_model
@pytest.mark.parametrize("model", [T5, GPT2])
def test_batching_changes_no_result(model):
    requests = [
        *(ask(text, settings={"max_tokens": 5}) for text in QUESTIONS),
        *(ask(text, settings={"max_tokens": 5, "temperature": 1, "top_p": 0.9, "seed": 3}) for text in QUESTIONS),
        *(ask(text, "likelihood", choices=["yes", "not at all"]) for text in QUESTIONS),
    ]
    for request, together in zip(requests, send_all(local(model), requests), strict=True):
        alone = send(local(model), request)
        assert (together.text, together.output_tokens) == (alone.text, alone.output_tokens)
        assert together.likelihoods == pytest.approx(alone.likelihoods, rel=1e-3)


@real_model
def test_without_max_tokens_a_causal_model_writes_until_its_context_is_full():
    reply = send(local(GPT2), ask(" word" * 1020))
    assert (reply.output_tokens, reply.finish) == (4, "length")


@real_model
def test_samples_differ_without_a_seed():
    replies = send_all(local(T5), [ask("Write a story.", settings={"max_tokens": 6, "temperature": 1.5})] * 4)
    assert len({reply.text for reply in replies}) > 1


def chance_of(model, prompt):
    """The probability that an answer begins with a text, by one plain pass with no padding and no cache."""
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    loader = transformers.AutoModelForSeq2SeqLM if model == T5 else transformers.AutoModelForCausalLM
    network, asked = loader.from_pretrained(model), tokenizer.encode(prompt)

    def chance(text):
        answer = tokenizer.encode(text, add_special_tokens=False)
        with torch.inference_mode():
            if model == T5:
                logits = network(torch.tensor([asked]), labels=torch.tensor([answer])).logits[0]
            else:
                logits = network(torch.tensor([asked + answer])).logits[0, len(asked) - 1 : -1]
        return math.prod(float(logits[place].softmax(-1)[token]) for place, token in enumerate(answer))

    return chance


@pytest.mark.slow
@real_model
@pytest.mark.parametrize(("model", "leads"), [(T5, [""]), (GPT2, ["", " "])])
def test_whole_choices_are_weighed_as_a_plain_pass_would(model, leads):
    choices = ["not", "not relevant", "not sure"]
    reply = send(local(model), ask(QUESTIONS[1], "likelihood", choices=choices))
    chance = chance_of(model, QUESTIONS[1])
    short, *long = (
        sum(chance(lead + spelling) for lead in leads for spelling in (choice, choice.capitalize()))
        for choice in choices
    )
    assert reply.likelihoods == pytest.approx([short - sum(long), *long], rel=1e-3)


@real_model
def test_ten_is_not_one_though_it_begins_alike():
    question = "What is 5 + 5? Reply with the number only."
    requests = [ask(question, "likelihood", choices=choices) for choices in (["1", "10"], ["1", "2"])]
    with_ten, without = send_all(local(CHAT), requests)
    assert with_ten.likelihoods[1] > with_ten.likelihoods[0] / 5  # enough to show, were it counted for "1"
    assert without.likelihoods[0] == pytest.approx(with_ten.likelihoods[0], rel=0.05)


@real_model
def test_t5_reads_past_its_nominal_512_tokens():
    passage = "The town has a market, a school and a small harbour. " * 50 + "The mayor's name is Olga."
    reply = send(local(T5), ask(f"{passage}\n\nWhat is the mayor's name?", settings={"max_tokens": 5}))
    assert reply.input_tokens > 600
    assert reply.text == "Olga"


@real_model
@pytest.mark.parametrize(
    ("model", "request_", "said"),
    [
        (T5, ask("word " * 3000), "the input is 3,001 tokens, but `google/flan-t5-small` takes at most 2,048"),
        (GPT2, ask(" word" * 1000, settings={"max_tokens": 50}), "1,000 tokens and its answer needs 50 more"),
        (EMBEDDER, Request("embedding", text="word " * 600), "602 tokens"),
    ],
)
def test_too_long_an_input_is_reported_and_never_cut(model, request_, said):
    error = send(local(model), request_)
    assert error.fault is Fault.TOO_LONG
    assert said in error.message


@real_model
def test_a_request_that_the_model_cannot_serve_fails_alone():
    requests = [ask(settings={"max_tokens": 3}), ask(kind="likelihood", choices=["是", "否"])]
    good, unspellable = send_all(local(T5), requests)
    assert good.text
    assert (unspellable.fault, "`是`" in unspellable.message) == (Fault.UNSUPPORTED, True)
    assert send(local(EMBEDDER), ask()).fault is Fault.UNSUPPORTED


@real_model
def test_embeddings_are_unit_vectors_that_place_like_texts_together():
    texts = ["A cat sleeps on the sofa.", "The kitten is napping on the old couch.", "Interest rates rose."]
    cat, kitten, rates = (r.embedding for r in send_all(local(EMBEDDER), [Request("embedding", text=t) for t in texts]))
    assert (len(cat), math.hypot(*cat)) == (384, pytest.approx(1))
    assert math.dist(cat, kitten) < 1 < math.dist(cat, rates)
    assert send(local(EMBEDDER), Request("embedding", text=texts[0])).embedding == pytest.approx(cat, abs=1e-5)


@real_model
def test_a_spec_measures_similarity_with_it(project):
    project.run(f"""
        model m {{ id: "{EMBEDDER}", backend: "local" }}
        dataset d {{ rows: [{{ q: "A kitten naps on the rug." }}, {{ q: "Interest rates rose again." }}] }}
        eval e {{ dataset: d, score s = similarity(q, "A cat sleeps on a carpet.", m) }}
    """)
    near, far = (row["scores"]["s"]["value"] for row in project.rows())
    assert near > 0.5 > 0.2 > far


@real_model
def test_a_folder_is_pooled_as_its_files_say(tmp_path):
    import transformers

    network = transformers.AutoModel.from_pretrained(EMBEDDER)
    tokenizer = transformers.AutoTokenizer.from_pretrained(EMBEDDER)
    for part in (network, tokenizer):
        part.save_pretrained(tmp_path)
    (tmp_path / "modules.json").write_text(json.dumps([{"type": "models.Pooling", "path": "pool"}]))
    (tmp_path / "pool").mkdir()
    (tmp_path / "pool/config.json").write_text('{"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false}')
    first_token = network(**tokenizer("A cat.", return_tensors="pt")).last_hidden_state[0, 0].tolist()
    reply = send(local(str(tmp_path)), Request("embedding", text="A cat."))
    assert reply.embedding == pytest.approx(first_token, abs=1e-5)


INTERRUPTED = f"""
import asyncio, sys
from evaldsl.backend import Endpoint, Request
from evaldsl_backends.local import LocalBackend

async def main():
    backend = LocalBackend(Endpoint("{GPT2}"))
    await backend.start()
    asyncio.get_running_loop().call_later(0.3, lambda: print("working", flush=True))
    await asyncio.gather(*(backend.send(Request(messages=[{{"content": "Once"}}])) for _ in range(64)))

try:
    asyncio.run(main())
except KeyboardInterrupt:
    sys.exit(130)
"""


@pytest.mark.slow
@real_model
def test_ctrl_c_ends_the_process_cleanly_in_the_middle_of_a_batch():
    send(local(GPT2), ask(settings={"max_tokens": 1}))  # so that nothing is left to download
    with subprocess.Popen([sys.executable, "-c", INTERRUPTED], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline() == b"working\n"
            child.send_signal(signal.SIGINT)
            assert (*child.communicate(timeout=60), child.returncode) == (b"", b"", 130)
        finally:
            child.kill()
