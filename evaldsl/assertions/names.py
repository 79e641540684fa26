"""The names of promptfoo's types of check, and what to do about those that `expect` does not run."""

SET = "assert-set"
CODE = ("javascript", "python", "ruby")

SUPPORTED = (
    *("equals", "contains", "icontains", "contains-any", "contains-all", "icontains-any", "icontains-all"),
    *("starts-with", "regex", "word-count", "is-refusal", "levenshtein", "bleu", "gleu"),
    *("rouge-n", "rouge-l", "rouge-s", "is-json", "contains-json", "is-xml", "contains-xml"),
    *("is-html", "contains-html", "is-sql", "contains-sql", "latency", "cost", "finish-reason", "tool-call-f1"),
    *("is-valid-openai-tools-call", "is-valid-function-call", "is-valid-openai-function-call"),
    *("trajectory:tool-used", "trajectory:tool-sequence", "trajectory:tool-args-match"),
    *("llm-rubric", "model-graded-closedqa", "g-eval", "factuality", "model-graded-factuality"),
    *("similar", "similar:cosine"),
)


def _standard(library: str, rubric: str) -> str:
    return f'add `use "std/{library}" as {library}`, and write `type: {library}.{rubric}`'


_FUNCTION = 'declare `function NAME { python: "checks.py:NAME" }` in the spec, and write `type: NAME`'
_RUBRIC = "declare a `rubric` in the spec, and write its name as the `type`"
_PAIRWISE = "compare the targets with `preference` of `std/pairwise`, or by the change in a score"

INSTEAD = {
    **dict.fromkeys(CODE, _FUNCTION + "; you can also use the name of a `let`"),
    **dict.fromkeys(("webhook", "classifier", "moderation", "guardrails", "pi", "meteor", "skill-used"), _FUNCTION),
    **dict.fromkeys(("perplexity", "perplexity-score", "trajectory:step-count"), _FUNCTION),
    **dict.fromkeys(("trace-error-spans", "trace-span-count", "trace-span-duration"), _FUNCTION),
    **dict.fromkeys(("agent-rubric", "search-rubric", "context-recall", "conversation-relevance"), _RUBRIC),
    **dict.fromkeys(("select-best", "max-score"), _PAIRWISE),
    **dict.fromkeys(("similar:dot", "similar:euclidean"), "write `similar`, which uses cosine similarity"),
    "answer-relevance": _standard("rag", "answer_relevance"),
    "context-faithfulness": _standard("rag", "groundedness"),
    "context-relevance": _standard("rag", "context_relevance"),
    "trajectory:goal-success": _standard("agents", "goal_reached"),
}

ALL_NAMES = frozenset((*SUPPORTED, *INSTEAD))
