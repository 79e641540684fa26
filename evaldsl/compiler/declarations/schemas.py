"""The fields of each kind of declaration. They give the static check, the editor's hints and the reference."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, GetPydanticSchema

from evaldsl.compiler.loading.modules import Declared, Inherited, Module
from evaldsl.compiler.sandboxed import DEFAULT_MEMORY
from evaldsl.syntax import tree
from evaldsl.syntax.explain import ASSERT_HINT


@dataclass(frozen=True)
class Written:
    """A field as the spec has it. With `extends`, it may come from another file."""

    name: tree.Name
    node: tree.Expression
    author: Declared
    parent: "Written | None" = None  # the field that it replaces, which it may use as `inherited`
    copies: int = 0  # how many inherited values have been put into it

    @property
    def module(self) -> Module:
        return self.author.module

    def part(self, node: tree.Expression, name: tree.Name | None = None) -> "Written":
        """A part of its value, with the declaration that wrote that part."""
        author = self.author
        while isinstance(node, Inherited):
            author = node.author
            node = node.value
        return Written(name or self.name, node, author)

    def error(self, message: str, hint: str | None = None) -> None:
        """Report a mistake in its value."""
        self.module.error(self.node.span, message, hint)


def _no_truth_value(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


# Not a constant: a reference, a template or a row expression, which its declaration compiles.
ExpressionField = Annotated[Written, GetPydanticSchema(lambda *_: {"type": "any"})] | None
Number = Annotated[float, BeforeValidator(_no_truth_value), Field(allow_inf_nan=False)]
Whole = Annotated[int, BeforeValidator(_no_truth_value)]
NonEmptyText = Annotated[str, Field(min_length=1)]


def _field(description: str, default: Any = None, **constraints: Any) -> Any:
    return Field(default, description=description, **constraints)


# Fields that mean nothing alone, each with the fields of which it needs one.
Companions = dict[str, tuple[str, ...]]


class Fields(BaseModel):
    model_config = ConfigDict(defer_build=True, frozen=True, extra="forbid")

    required: ClassVar[tuple[tuple[str, ...], ...]] = ()  # one of each group must be given
    exclusive: ClassVar[tuple[tuple[str, ...], ...]] = ()  # no two of a group may be
    goes_with: ClassVar[Companions] = {}
    elsewhere: ClassVar[dict[str, str]] = {}  # the fix for a field that people look for here


class Price(Fields):
    input: Number = Field(ge=0)
    output: Number = Field(ge=0)


class ModelFields(Fields):
    required = (("id",),)
    elsewhere: ClassVar[dict[str, str]] = {
        "model": "the model's name is its `id`",
        "name": "the model's name is its `id`",
        "api_base": "did you mean `base_url`?",
        "url": "did you mean `base_url`?",
        "key": "did you mean `api_key`?",
        "mode": "for a decision model, write `decisions: true`",
    }

    id: NonEmptyText = _field(
        'A litellm model name, such as "openai/gpt-6-sol". For the `local` backend, a Hugging Face model name.', ""
    )
    backend: NonEmptyText = _field(
        'The backend that makes the calls: "litellm", "direct", "local", or an installed plug-in.', "litellm"
    )
    decisions: bool | None = _field(
        "Whether it is a [decision model](judges.md#decision-models). By default, litellm's table says so."
    )
    base_url: NonEmptyText | None = _field(
        "The URL that requests are sent to. No key is sent to it unless `api_key` is set."
    )
    version: NonEmptyText | None = _field(
        "Names the state of a model that you serve yourself, so that its replies can be cached. Change it whenever "
        "the model changes."
    )
    api_key: ExpressionField = _field(
        'The API key, as `secret("NAME")`. By default, it is read from the provider\'s usual environment variable.'
    )
    headers: ExpressionField = _field("HTTP headers to send, as a record. Values may use `secret()`.")
    temperature: Number | None = _field(
        "The sampling temperature. With 0, the model gives its most likely reply.", ge=0
    )
    top_p: Number | None = _field(
        "Nucleus sampling: the share of the probability mass that the model samples from, from 0 to 1.", ge=0, le=1
    )
    max_tokens: Whole | None = _field("The maximum number of tokens in a reply.", ge=1)
    seed: Whole | None = _field("The random seed for the model's sampling.")
    stop: str | list[str] | None = _field("A string, or a list of strings, at which the model stops its reply.")
    reasoning_effort: NonEmptyText | None = _field('How much reasoning a reasoning model does, such as "low".')
    extra: dict[str, Any] | None = _field("Any other request fields. They are sent to the provider unchanged.")
    concurrency: Whole | None = _field(
        "The maximum number of concurrent calls. The default depends on the backend.", ge=1, le=10_000
    )
    rpm: Number | None = _field("The maximum number of requests per minute.", gt=0)
    tpm: Number | None = _field("The maximum number of tokens per minute.", gt=0)
    timeout: Number | None = _field(
        "The time limit for one attempt, in seconds. The default depends on the backend.", gt=0
    )
    retries: Whole = _field("How many times a failed call is retried.", 6, ge=0)
    price: Price | None = _field("The price in dollars per million tokens: `{ input: 2.0, output: 8.0 }`.")


READING_OPTIONS = ("delimiter", "decimal", "encoding", "sheet", "header", "each")


class DatasetFields(Fields):
    required = exclusive = (("from", "rows", "python", "traces", "files"),)
    goes_with: ClassVar[Companions] = {
        **dict.fromkeys((*READING_OPTIONS, "join"), ("from",)),
        "encoding": ("from", "files"),
        "split": ("files",),
    }
    elsewhere: ClassVar[dict[str, str]] = {
        **dict.fromkeys(("path", "file", "source"), "the file's path is given as `from`"),
        "limit": "run with `--limit N` or `--sample N`",
    }

    paths: NonEmptyText | list[NonEmptyText] | None = _field(
        "The data to read: a file path, a glob pattern, or a list of these.", alias="from"
    )
    rows: list[dict[str, Any]] | None = _field("The rows, written in the spec as a list of records.")
    python: NonEmptyText | None = _field('A Python function that returns the rows, such as "data.py:rows".')
    traces: NonEmptyText | list[NonEmptyText] | None = _field(
        "Files of OpenTelemetry spans, given in the same way as `from`. Each trace becomes one row."
    )
    files: NonEmptyText | list[NonEmptyText] | None = _field(
        "Text files, given in the same way as `from`. Each becomes one row, with the columns `path` and `text`."
    )
    split: Literal["headings"] | None = _field(
        'With "headings", each Markdown section of `files` becomes one row, which also has `section` and `heading`.'
    )
    where: ExpressionField = _field("A condition. Only the rows for which it is true are kept.")
    key: ExpressionField = _field(
        "The column that identifies a row. By default, a row is identified by a hash of its content."
    )
    cluster: ExpressionField = _field(
        "A column that groups related rows. Rows with the same value in it are not treated as independent."
    )
    columns: dict[str, str] | None = _field(
        'Renames columns, with the new name first: `{ question: "Customer wrote" }`.'
    )
    delimiter: NonEmptyText | None = _field(
        "The character that separates cells. Set it if it is not detected correctly."
    )
    decimal: Literal[".", ","] | None = _field(
        'The decimal mark, "." or ",". Set it if it cannot be detected from the file.'
    )
    encoding: NonEmptyText | None = _field('The encoding of a file that is not UTF-8, such as `"cp1252"`.')
    sheet: NonEmptyText | None = _field("The name of the sheet to read from a workbook.")
    header: list[NonEmptyText] | None = _field(
        'The column names for a file that has no header row: `["question", "answer"]`.'
    )
    each: NonEmptyText | None = _field(
        'The path to a nested list, such as "data.paragraphs.qas". Each item becomes a row, which also has the '
        "fields of its parents."
    )
    join: ExpressionField = _field('Adds the columns of a second file: `{ from: "answers.jsonl", on: id }`.')


class PromptFields(Fields):
    required: ClassVar[tuple[tuple[str, ...], ...]] = (("user", "turns", "messages"),)
    exclusive: ClassVar[tuple[tuple[str, ...], ...]] = (("user", "turns", "messages"),)
    elsewhere: ClassVar[dict[str, str]] = {
        "prompt": "the prompt is given as `user`, and optionally `system`",
        **dict.fromkeys(("temperature", "max_tokens", "top_p", "seed"), "set it in the `model`"),
    }

    model: ExpressionField = _field("The model to call. In a target, a list of models creates one target per model.")
    system: ExpressionField = _field("The system message, as a template.")
    user: ExpressionField = _field("The user message, as a template.")
    turns: ExpressionField = _field("A list of user messages, sent one after another in the same conversation.")
    history: ExpressionField = _field("The earlier messages of the conversation, as a list of `{ role, content }`.")
    messages: ExpressionField = _field(
        "The complete list of messages: a list from the row, which is sent unchanged, or a file of templates."
    )
    tools: ExpressionField = _field(
        "The tools that the model may call. Declared tools are run. Tools written as `{ name, description, parameters "
        "}` are offered to the model but not run."
    )
    reply_schema: dict[str, Any] | None = _field(
        "A JSON Schema for the reply. The reply is then parsed into a record.", alias="schema"
    )
    extract: ExpressionField = _field("An expression that computes the result from the raw `reply`.")


SandboxField = bool | Annotated[list[NonEmptyText], Field(min_length=1)] | None
_SANDBOX = (
    "`true` for bubblewrap, the command of a wrapper as a list, or `false` for [no sandbox](checks.md#the-sandbox)."
)


class SandboxFields(Fields):
    """Those that a target with a workspace shares with a function that has a command."""

    files: ExpressionField = _field(
        "Files to put into the copy before the program starts: a record of paths and texts, or a folder."
    )
    reads: list[NonEmptyText] | None = _field("Further files and folders that the program can read in the sandbox.")
    memory: Whole = _field("The memory limit in the sandbox, in megabytes.", DEFAULT_MEMORY, ge=64)
    sandbox: SandboxField = _field(f"{_SANDBOX} The default is the eval's.")


class TargetFields(SandboxFields, PromptFields):
    required = (("model", "python", "http", "command", "output", "conversation"),)
    exclusive = (("model", "python", "http", "command", "output"), ("user", "turns", "messages"))
    goes_with: ClassVar[Companions] = {
        **dict.fromkeys(
            ("system", "user", "turns", "history", "messages", "tools", "schema", "state", "max_steps"), ("model",)
        ),
        "args": ("python",),
        "trace": ("python",),
        "body": ("http",),
        "headers": ("http",),
        "retries": ("http",),
        "stdin": ("command",),
        "workspace": ("command",),
        **dict.fromkeys(("env", "ignore", *SandboxFields.model_fields), ("workspace",)),
    }

    python: NonEmptyText | None = _field('The Python function to call, sync or async, such as "app.py:answer".')
    args: ExpressionField = _field(
        "The function's arguments, as a record. By default, each parameter gets the column with the same name."
    )
    trace: bool = _field(
        "Whether to read `transcript`, `tool_calls`, `tokens` and `cost` from the function's OpenTelemetry spans.",
        False,
    )
    http: ExpressionField = _field(
        "The URL of an HTTP service, as a template. The service may answer with JSON, text, SSE or NDJSON."
    )
    body: ExpressionField = _field("The body of a POST request, sent as JSON. Without it, the request is a GET.")
    headers: ExpressionField = _field("HTTP headers, as a record. Values may use `secret()`.")
    retries: Whole = _field("How many times a failed HTTP request is retried.", 0, ge=0)
    command: ExpressionField = _field("A program and its arguments, as a list. It runs without a shell.")
    stdin: ExpressionField = _field("The text to send to the program's standard input.")
    workspace: ExpressionField = _field(
        "A folder. The program then runs in [the sandbox](checks.md#the-sandbox), in a fresh copy of it for each "
        "row and repeat."
    )
    env: ExpressionField = _field(
        "The variables that the program gets in the sandbox: a list of names, or a record whose values may use "
        "`secret()`."
    )
    ignore: list[NonEmptyText] | None = _field(
        'Patterns of the names or paths whose changes are not kept, such as `["node_modules", "*.log"]`.'
    )
    output: ExpressionField = _field(
        "The column that contains a recorded output, or an expression that computes the output from the row."
    )
    state: ExpressionField = _field("The data that the tools read and change. Each row and repeat gets its own copy.")
    max_steps: Whole | None = _field(
        "The maximum number of model replies per row. With declared tools, the default is 30.", ge=1, le=10_000
    )
    simulated_user: ExpressionField = _field("A model that plays the user: `{ model, goal, max_turns }`.")
    conversation: ExpressionField = _field(
        "The target's conversation, as messages in OpenAI's or Anthropic's format. Used on its own, it defines a "
        "recorded target."
    )
    cost: ExpressionField = _field("An expression that gives the target's cost in dollars.")
    tokens: ExpressionField = _field("An expression that gives the number of tokens that the target used.")
    where: ExpressionField = _field("A condition that selects the rows for this target.")
    vary: ExpressionField = _field(
        "Lists of values to try, such as `{ k: [2, 4] }`. Each combination becomes a target, whose fields can use the "
        "names as constants."
    )
    cache: bool = _field("Whether the results of a function, service or program are cached between runs.", False)
    concurrency: Whole = _field(
        "The maximum number of concurrent calls to a function, service or program.", 8, ge=1, le=10_000
    )
    timeout: Number = _field("The time limit for one call to a function, service or program, in seconds.", 300, gt=0)


class RubricFields(Fields):
    required = (("scale",), ("criteria", "user"))
    exclusive = (("criteria", "user"),)
    goes_with: ClassVar[Companions] = {"system": ("user",), "examples": ("criteria",)}
    elsewhere: ClassVar[dict[str, str]] = {
        "prompt": "give `criteria`, or your own prompt as `user`",
        **dict.fromkeys(("model", "judge"), "name the judge in the eval, or in the call: `judge: MODEL`"),
        **dict.fromkeys(("samples", "combine"), "set it in the call, as in `rubric(output, samples: 3)`"),
    }

    scale: ExpressionField = _field("The scale of the verdict: the name of a scale, or a range such as `1..5`.")
    better: Literal["higher", "lower"] | None = _field('Which end of the scale is better: "higher" or "lower".')
    criteria: ExpressionField = _field(
        "What the judge should assess, as a template. evaldsl builds the judge's prompt from it."
    )
    system: ExpressionField = _field("The system message of your own judge prompt, as a template.")
    user: ExpressionField = _field("Your own judge prompt, as a template. It is sent as written.")
    reply: ExpressionField = _field(
        "The format of the judge's reply: `tags()`, `fields()`, `structured()`, `pattern()` or `likelihood()`."
    )
    examples: list[dict[str, Any]] | None = _field(
        "Examples shown to the judge. Each has the rubric's arguments, a `verdict` and a reason in `because`."
    )
    tests: list[dict[str, Any]] | None = _field(
        "Test cases for `evaldsl test`. Each has the rubric's arguments and the expected `verdict`."
    )
    swap: ExpressionField = _field(
        "Two parameters, as `[first, second]`. The judge is asked twice, once with each order of their values."
    )
    reasks: Whole = _field("How many times the judge is asked again after an unreadable reply.", 1, ge=0)


class FunctionFields(SandboxFields):
    required = exclusive = (("python", "command"),)
    goes_with: ClassVar[Companions] = dict.fromkeys(("stdin", "workspace", *SandboxFields.model_fields), ("command",))
    elsewhere: ClassVar[dict[str, str]] = {
        "env": 'a check gets no keys; to set a variable, write `command: ["env", "NAME=value", …]`'
    }

    python: NonEmptyText | None = _field('The Python function, sync or async, such as "checks.py:grade".')
    command: ExpressionField = _field(
        "A program and its arguments, as a list that can use the function's parameters. It runs in [the "
        "sandbox](checks.md#the-sandbox), and gives `{ ok, exit, stdout, stderr, timed_out }`."
    )
    stdin: ExpressionField = _field("The text to send to the program's standard input.")
    workspace: ExpressionField = _field(
        "A target's `workspace`, or a folder. The program runs in a copy of it, or else in an empty folder."
    )
    concurrency: Whole | None = _field(
        "The maximum number of concurrent calls. The default is 8, or for a `command` the number of processors.",
        ge=1,
        le=10_000,
    )
    timeout: Number = _field("The time limit for one call, in seconds.", 300, gt=0)


class ToolFields(Fields):
    required = exclusive = (("python", "returns", "mcp"),)
    goes_with: ClassVar[Companions] = {
        "parameters": ("returns",),
        "only": ("mcp",),
        "headers": ("mcp",),
        "env": ("mcp",),
    }
    elsewhere: ClassVar[dict[str, str]] = {"name": "a tool gets its name from its declaration"}

    python: NonEmptyText | None = _field(
        'A Python function, such as "shop.py:look_up". Its signature and docstring describe the tool to the model.'
    )
    returns: ExpressionField = _field(
        "The tool's result, as an expression that can use the row, `arguments` and `state`."
    )
    mcp: NonEmptyText | list[NonEmptyText] | None = _field("An MCP server, given as a command (a list) or a URL.")
    only: list[NonEmptyText] | None = _field("The names of the server's tools to offer. The default is all of them.")
    description: NonEmptyText | None = _field("The description of the tool that the model sees.")
    parameters: dict[str, Any] | None = _field("A JSON Schema for the tool's arguments.")
    headers: ExpressionField = _field("HTTP headers for the MCP server, as a record. Values may use `secret()`.")
    env: ExpressionField = _field(
        "The variables that the server's command gets: a list of names, or a record whose values may use `secret()`."
    )
    cache: bool = _field("Whether the tool's results are cached between runs.", False)
    concurrency: Whole = _field("The maximum number of concurrent calls.", 8, ge=1, le=10_000)
    timeout: Number = _field("The time limit for one call, in seconds.", 300, gt=0)


class EvalFields(Fields):
    required = (("dataset",),)
    elsewhere: ClassVar[dict[str, str]] = {
        "model": "set `model` in a target, or `judge` in the eval",
        "assert": ASSERT_HINT,
    }

    dataset: ExpressionField = _field("The dataset that provides the rows.")
    targets: ExpressionField = _field(
        "The targets to evaluate. The first is the baseline. Without targets, the dataset's rows are scored directly."
    )
    judge: ExpressionField = _field("The model, `cascade()` or list of those that answers rubrics and prompts.")
    labels: NonEmptyText | None = _field("The file in which `evaldsl label` stores human labels.")
    repeats: Whole = _field("How many times each target runs on each row.", 1, ge=1, le=10_000)
    tolerate: Number = _field(
        "The share of a score's rows that may be unscored without making the run incomplete, such as 0.05.",
        0,
        ge=0,
        le=1,
    )
    accept: ExpressionField = _field(
        "The [blockers that you accept](gates.md#accepting-a-blocker), as a record of ids and reasons."
    )
    higher_is_better: ExpressionField = _field("A list of the scores and metrics for which a higher value is better.")
    lower_is_better: ExpressionField = _field("A list of the scores and metrics for which a lower value is better.")
    rank: ExpressionField = _field("The score or metric by which the targets are ranked.")
    sandbox: SandboxField = _field(f"Where code is run: {_SANDBOX}", True)


FIELDS: dict[str, type[Fields]] = {
    "model": ModelFields,
    "dataset": DatasetFields,
    "target": TargetFields,
    "rubric": RubricFields,
    "prompt": PromptFields,
    "function": FunctionFields,
    "tool": ToolFields,
    "eval": EvalFields,
}
