"""Before any call: each row's files are checked, and so is whether the models that get them can take them.

A row's expressions are evaluated with a stand-in for every result of a call, and the calls that they want are examined.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from evaldsl.backend import load_backend
from evaldsl.compiler.evaluation.scope import PENDING, Closure, Placeholder, Scope, Site
from evaldsl.compiler.spec import Attach, Called, Eval, Model, Spec, Target
from evaldsl.core.content import Attachment, attachments_in, parsed_parts
from evaldsl.core.errors import EvaldslError
from evaldsl.core.values import Unscored, Value, from_target
from evaldsl.data import Row
from evaldsl.data.attachments import check_attachment
from evaldsl.syntax.diagnostics import Diagnostics
from evaldsl.syntax.source import SourceSpan

MAX_REPORTED = 10
ATTACHMENT_KINDS = ("image", "pdf")

# A call is still made with the first as an argument, and `and` and `or` go on past the second.
_UNKNOWN = (Placeholder("unknown"), Unscored("unknown"))


def unsupported(model: Model, attachment: Attachment) -> EvaldslError:
    message = f"the backend `{model.backend}` of the model `{model.name}` does not support {attachment.noun}s"
    return EvaldslError(message, "use the `litellm` or the `direct` backend for it")


def check_attachments(
    spec: Spec,
    eval_: Eval,
    called: Sequence[Called],
    rows: Iterable[tuple[Row, list[Target]]],
    diagnostics: Diagnostics,
) -> None:
    models = {model for it in called for model in it.models}
    kinds = {model: getattr(load_backend(model.backend), "attachments", ()) for model in models}
    attaches = [it for it in called if isinstance(it, Attach)]
    if (chosen := [it for it in attaches if it.reads_row]) and eval_.dataset.span.file.path in spec.untrusted:
        message = f"the dataset `{eval_.dataset.name}` is from a library that is not trusted, so it cannot name a file"
        diagnostics.error(chosen[0].span, message, "copy its rows, or set `trusted = true` in evaldsl.toml")
        return
    if not attaches and all(kind in taken for taken in kinds.values() for kind in ATTACHMENT_KINDS):
        return
    checker = _Checker(eval_, kinds, diagnostics)
    for number, (row, targets) in enumerate(rows):
        # The first row shows what the spec itself attaches.
        if attaches or number == 0 or any(attachments_in(list(map(parsed_parts, row.values.values())))):
            for target in targets:
                checker.check(row, target)
        if checker.errors >= MAX_REPORTED:
            return


class _Names(dict[str, Value]):
    """Every name that has no value yet is a result of the target."""

    def __init__(self, unknown: Value) -> None:
        self.unknown = unknown

    def __missing__(self, name: str) -> Value:
        return self.unknown


class _Checker:
    def __init__(self, eval_: Eval, kinds: dict[Model, Sequence[str]], diagnostics: Diagnostics) -> None:
        self._eval, self._kinds, self._diagnostics = eval_, kinds, diagnostics
        self._reported: set[str] = set()
        self.errors = self._warnings = 0

    def check(self, row: Row, target: Target) -> None:
        reached: set[Site] = set()
        unreached: dict[Site, Value] = {}
        for unknown in _UNKNOWN:
            scope = Scope(row.values, _Names(unknown))
            for sites, value in self._evaluated(row, target, scope, unknown):
                reached.update(site for site, _ in scope.answers)
                if isinstance(value, Unscored) and unknown is _UNKNOWN[0]:
                    files = (it for it in sites if isinstance(it.effect, Attach) and it.effect.path)
                    unreached |= {site: site.effect.path(scope) for site in files if site not in reached}
            if unreached.keys() <= reached:
                return
        for site, path in unreached.items():
            # Behind a test that rests on a call, the file may never be needed.
            if site not in reached and not isinstance(path, Unscored) and (path or not site.conditional):
                self._attached(row, site.effect, path, certain=not site.conditional)

    def _evaluated(
        self, row: Row, target: Target, scope: Scope, unknown: Value
    ) -> Iterator[tuple[Sequence[Site], Value]]:
        value_of = partial(self._value_of, row, scope, unknown)
        inputs = value_of(target.inputs)
        yield target.sites, inputs
        if isinstance(inputs, dict):
            self._check_models(row, target.kind, list(map(parsed_parts, inputs.values())))
            if target.kind.is_recorded and not target.extract:
                scope.names["output"] = from_target(inputs.get("output"))
        for step in self._eval.steps:
            yield step.sites, (value := value_of(step.run))
            if step.kind != "measure":
                scope.names[step.name] = value

    def _value_of(self, row: Row, scope: Scope, unknown: Value, expression: Closure) -> Value:
        value = expression(scope)
        while scope.wanted:
            wanted, scope.wanted = scope.wanted, {}
            for key, arguments in wanted.items():
                if isinstance(effect := key[0].effect, Attach):
                    scope.answers[key] = self._attached(row, effect, arguments["path"])
                else:
                    self._check_models(row, effect, arguments)
                    scope.answers[key] = unknown
            value = expression(scope)
        return unknown if value is PENDING else value

    def _attached(self, row: Row, effect: Attach, path: Value, certain: bool = True) -> Value:
        """A part of the right kind, without the file's content."""
        try:
            _, media_type = check_attachment(path, effect.folder, effect.project)
        except EvaldslError as error:
            self._report(effect.span, f"{_name_of(row, self._eval)}: {error.message}", error.hint, certain)
            return Unscored(error.message)
        return Attachment("image" if media_type.startswith("image") else "pdf", f"data:{media_type};base64,").part

    def _check_models(self, row: Row, called: Called, sent: Value) -> None:
        for model in called.models:
            for attachment in (it for it in attachments_in(sent) if it.kind not in self._kinds[model]):
                if (error := unsupported(model, attachment)).message not in self._reported:
                    self._reported.add(error.message)
                    message = f"{error.message}, but one is sent to it for {_name_of(row, self._eval)}"
                    self._report(self._eval.dataset.span, message, error.hint)

    def _report(self, span: SourceSpan, message: str, hint: str | None, certain: bool = True) -> None:
        if message in self._reported or (not certain and self._warnings >= MAX_REPORTED):
            return
        self._reported.add(message)
        self.errors, self._warnings = self.errors + certain, self._warnings + (not certain)
        (self._diagnostics.error if certain else self._diagnostics.warning)(span, message, hint)


def _name_of(row: Row, eval_: Eval) -> str:
    return f"row `{row.key}` ({row.place})" if eval_.dataset.key else row.place
