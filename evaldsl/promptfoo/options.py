"""The config's other top-level fields: its `env`, and how it is to be run."""

from evaldsl.promptfoo.document import Record
from evaldsl.promptfoo.draft import Draft
from evaldsl.promptfoo.findings import excerpt
from evaldsl.promptfoo.keys import HIDDEN, is_key_name
from evaldsl.promptfoo.nunjucks import js_text

_READ = ("description", "prompts", "providers", "targets", "tests", "scenarios", "defaultTest", "env", "$schema")
_OF_A_RUN = ("evaluateOptions", "commandLineOptions")
_HARMLESS = ("tags", "sharing", "outputPath", "writeLatestResults", "metadata", "tracing")
_REMEDIES = {
    "derivedMetrics": "write each as a `metric`",
    "extensions": "move the hooks' code into a Python target, or run it before or after the run",
    "nunjucksFilters": "put the filters' results into columns",
    **dict.fromkeys(("redteam", "plugins", "strategies"), "generate the tests with promptfoo, and import those"),
}
_HARMLESS_OPTIONS = ("cache", "showProgressBar", "progressBar", "table", "share", "write", "verbose", "watch", "output")
# What promptfoo's providers read from the environment, where a spec has fields.
_SETS_A_PROVIDER = (
    "_URL",
    "_HOST",
    "_ENDPOINT",
    "_REGION",
    "_TEMPERATURE",
    "_TOKENS",
    "_TOP_P",
    "_PENALTY",
    "_ID",
    "_ORGANIZATION",
)
# The options of a test that are not settings for its provider.
_OF_A_TEST = (
    "prefix", "suffix", "provider", "transform", "postprocess", "rubricPrompt", "repeat",
    "disableVarExpansion", "disableDefaultAsserts", "disableConversationVar", "runSerially",
)  # fmt: skip
_TEST_REMEDIES = {
    "transformVars": "compute the values into columns, or in the target's templates",
    "storeOutputAs": "put the steps into one row, and give the target `turns`",
    "factuality": "declare a `rubric` with a scale of your own",
}


def read_options(config: Record, draft: Draft) -> Record:
    """Returns the options of a run, and reports every other field that no other module reads."""
    findings = draft.findings
    ignored = [name for name in config if name not in (*_READ, *_OF_A_RUN, *_HARMLESS, *_REMEDIES)]
    for name in ignored:
        findings.note(f"{excerpt(name)} is left out, since it is not a field that promptfoo reads.")
    config.report_others(findings, "the config", (*_READ, *_OF_A_RUN, *ignored), _HARMLESS, _REMEDIES)
    options = Record(config.place)
    for name in _OF_A_RUN:
        with findings.attempt(config.field_place(name)):
            given = config.record(name)
            given.report_others(
                findings, f"`{name}`", ("repeat", "maxConcurrency"), (*_HARMLESS_OPTIONS, "delay", "timeoutMs")
            )
            for number in ("repeat", "maxConcurrency"):
                given.typed(number, int)  # raises if it is no number
            options = given.merged_over(options)
    with findings.attempt(config.field_place("env")):
        _read_environment(config.record("env"), draft)
    return options


def _read_environment(environment: Record, draft: Draft) -> None:
    for name, value in environment.items():
        if is_key_name(name) or HIDDEN in js_text(value):
            draft.files.keys.places.discard(environment.field_place(name))
            draft.findings.note(
                f"The key {excerpt(name)} of `env` is not copied. Set it in the environment or in `.env`."
            )
        elif name.startswith("PROMPTFOO_") or name.endswith(_SETS_A_PROVIDER) or "{{" in js_text(value):
            remedy = "if a provider reads it, set the model's field for it, or put it into `.env`"
            draft.findings.omit(
                environment.field_place(name), f"{excerpt(name)} of `env` is not given to the providers", remedy
            )
        else:
            draft.findings.note(
                f"{excerpt(name)} of `env` is filled into templates. If your code reads it, put it into `.env`."
            )
        if not is_key_name(name):
            draft.environment[name] = js_text(value)


def repeats_of(options: Record, draft: Draft) -> int | None:
    """The eval's `repeats`, or None for a single run of each row."""
    counts = [case.options.get("repeat") or options.get("repeat") or 1 for case in draft.cases]
    for case, count in zip(draft.cases, counts, strict=True):
        if count != counts[0]:
            remedy = "put such tests into an eval of their own"
            draft.findings.omit(
                case.test.place, "this test is repeated a different number of times than the first", remedy
            )
    return counts[0] if counts[0] != 1 else None


def shared_settings(draft: Draft) -> Record:
    """The options that promptfoo gives to a test's provider. They are carried over if all tests have the same."""
    shared = Record(draft.cases[0].test.place)
    first = draft.cases[0].options
    for name, value in first.items():
        is_setting = name not in _OF_A_TEST and name not in _TEST_REMEDIES
        if is_setting and all(case.options.get(name) == value for case in draft.cases):
            shared.put(name, value, first.field_place(name))
    for case in draft.cases:
        remedies = dict.fromkeys(case.options, "a model's settings are the same for all rows") | _TEST_REMEDIES
        case.options.report_others(draft.findings, "a test's `options`", (*_OF_A_TEST, *shared), remedies=remedies)
    return shared
