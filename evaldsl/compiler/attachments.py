"""Checks each row's files before any call, and whether the models that get them can take them.

A row's expressions are evaluated with a stand-in for every result of a call, and the calls that they want are examined.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from evaldsl.backend import load_backend
from evaldsl.compiler.evaluation.scope import PENDING, Closure, Placeholder, Scope, Site
from evaldsl.compiler.spec import Attach, Called, Eval, Model, Target
from evaldsl.core.content import Attachment, attachments_in, parsed_parts
from evaldsl.core.errors import EvaldslError
from evaldsl.core.values import Unscored, Value, from_target
from evaldsl.data import Row
from evaldsl.data.attachments import check_attachment
from evaldsl.syntax.diagnostics import Diagnostics
from evaldsl.syntax.source import SourceSpan

MAX_REPORTED = 10
ATTACHMENT_KINDS = ("image", "pdf")

# The two stand-ins. A call is still made with the first as an argument, and `and` and `or` go on past the second.
_PLACEHOLDER = Placeholder("unknown")
_FAILURE = Unscored("unknown")


def kinds_taken(model: Model, backend: object) -> Sequence[str]:
    """The kinds of attachment that a model may be sent through its backend."""
    return () if model.decides else getattr(backend, "attachments", ())


def unsupported(model: Model, attachment: Attachment) -> EvaldslError:
    if model.decides:
        return EvaldslError(f"the decision model `{model.name}` takes no {attachment.noun}s", "use another judge")
    message = f"the backend `{model.backend}` of the model `{model.name}` does not support {attachment.noun}s"
    return EvaldslError(message, "use the `litellm` or the `direct` backend for it")


def check_attachments(
    eval_: Eval,
    callees: Sequence[Called],
    rows: Iterable[tuple[Row, list[Target]]],
    diagnostics: Diagnostics,
) -> None:
    models = set(chain.from_iterable(callee.models for callee in callees))
    kinds = {model: kinds_taken(model, load_backend(model.backend)) for model in models}
    attaches = [callee for callee in callees if isinstance(callee, Attach)]
    from_row = [attach for attach in attaches if attach.reads_row]
    if from_row and eval_.dataset.has_untrusted_rows:
        message = f"the dataset `{eval_.dataset.name}` is from a library that is not trusted, so it cannot name a file"
        diagnostics.error(from_row[0].span, message, "copy its rows, or set `trusted = true` in evaldsl.toml")
        return
    if not attaches and all(set(supported).issuperset(ATTACHMENT_KINDS) for supported in kinds.values()):
        return
    checker = _Checker(eval_, kinds, diagnostics)
    for number, (row, targets) in enumerate(rows):
        # The first row shows what the spec itself attaches.
        if attaches or number == 0 or _has_attachment(row):
            for target in targets:
                checker.check(row, target)
        if checker.errors >= MAX_REPORTED:
            return


def _has_attachment(row: Row) -> bool:
    return any(attachments_in([parsed_parts(cell) for cell in row.values.values()]))


class _Names(dict[str, Value]):
    """Every name that has no value yet is a result of the target."""

    def __init__(self, unknown: Value) -> None:
        self.unknown = unknown

    def __missing__(self, name: str) -> Value:
        return self.unknown


class _Checker:
    def __init__(self, eval_: Eval, kinds: dict[Model, Sequence[str]], diagnostics: Diagnostics) -> None:
        self._eval = eval_
        self._kinds = kinds  # of attachment, that each model takes
        self._diagnostics = diagnostics
        self._reported: set[str] = set()
        self._warnings = 0
        self.errors = 0

    def check(self, row: Row, target: Target) -> None:
        reached: set[Site] = set()
        unreached: dict[Site, Value] = {}  # with the path that each would attach
        for unknown in (_PLACEHOLDER, _FAILURE):
            scope = Scope(row.values, _Names(unknown))
            for sites, value in self._evaluated(row, target, scope, unknown):
                reached.update(site for site, _ in scope.answers)
                if unknown is not _PLACEHOLDER or not isinstance(value, Unscored):
                    continue
                for site in sites:
                    if isinstance(site.effect, Attach) and site.effect.path and site not in reached:
                        unreached[site] = site.effect.path(scope)
            if unreached.keys() <= reached:
                return
        for site, path in unreached.items():
            # Behind a test that rests on a call, the file may never be needed.
            if site not in reached and not isinstance(path, Unscored) and (path or not site.conditional):
                self._attached(row, site.effect, path, certain=not site.conditional)

    def _evaluated(
        self, row: Row, target: Target, scope: Scope, unknown: Value
    ) -> Iterator[tuple[Sequence[Site], Value]]:
        """Evaluate the target's inputs and then each step, and yield the sites and the value of each."""
        inputs = self._value_of(target.inputs, row, scope, unknown)
        yield target.sites, inputs
        if isinstance(inputs, dict):
            self._check_models(row, target.kind, [parsed_parts(value) for value in inputs.values()])
            if target.kind.is_recorded and not target.extract:
                scope.names["output"] = from_target(inputs.get("output"))
        for step in self._eval.steps:
            value = self._value_of(step.run, row, scope, unknown)
            yield step.sites, value
            if step.kind != "measure":
                scope.names[step.name] = value

    def _value_of(self, expression: Closure, row: Row, scope: Scope, unknown: Value) -> Value:
        """Evaluate an expression, checking each call that it wants and answering it with `unknown`."""
        value = expression(scope)
        while scope.wanted:
            wanted = scope.wanted
            scope.wanted = {}
            for key, arguments in wanted.items():
                site, _ = key
                if isinstance(site.effect, Attach):
                    scope.answers[key] = self._attached(row, site.effect, arguments["path"])
                else:
                    self._check_models(row, site.effect, arguments)
                    scope.answers[key] = unknown
            value = expression(scope)
        if value is PENDING:
            return unknown
        return value

    def _attached(self, row: Row, effect: Attach, path: Value, certain: bool = True) -> Value:
        """Check a file, and give a part of its kind without its content."""
        try:
            _, media_type = check_attachment(path, effect.paths)
        except EvaldslError as error:
            self._report(effect.span, f"{_name_of(row, self._eval)}: {error.message}", error.hint, certain)
            return Unscored(error.message)
        return Attachment("image" if media_type.startswith("image") else "pdf", f"data:{media_type};base64,").part

    def _check_models(self, row: Row, callee: Called, sent: Value) -> None:
        for model in callee.models:
            for attachment in attachments_in(sent):
                if attachment.kind in self._kinds[model]:
                    continue
                error = unsupported(model, attachment)
                if error.message not in self._reported:
                    self._reported.add(error.message)
                    message = f"{error.message}, but one is sent to it for {_name_of(row, self._eval)}"
                    self._report(self._eval.dataset.span, message, error.hint)

    def _report(self, span: SourceSpan, message: str, hint: str | None, certain: bool = True) -> None:
        if message in self._reported or (not certain and self._warnings >= MAX_REPORTED):
            return
        self._reported.add(message)
        if certain:
            self.errors += 1
            self._diagnostics.error(span, message, hint)
        else:
            self._warnings += 1
            self._diagnostics.warning(span, message, hint)


def _name_of(row: Row, eval_: Eval) -> str:
    if eval_.dataset.key:
        return f"row `{row.key}` ({row.place})"
    return row.place
