"""`api_key`, `headers` and `env`: the places where `secret()` may stand."""

import re
from dataclasses import dataclass, field

from evaldsl.compiler.evaluation.scope import Scope
from evaldsl.compiler.expressions import types
from evaldsl.compiler.expressions.arguments import bind, check_kind
from evaldsl.compiler.expressions.context import BROKEN, Code, Context, constant
from evaldsl.compiler.expressions.inputs import compile_input
from evaldsl.compiler.expressions.intrinsics import INTRINSICS
from evaldsl.compiler.expressions.nodes import compile_expression, named, record_of
from evaldsl.compiler.expressions.operations import Operand, compile_binary
from evaldsl.compiler.loading.modules import Inherited
from evaldsl.compiler.spec import Secrets
from evaldsl.core.redaction import keys_in_url
from evaldsl.core.signatures import Kind
from evaldsl.core.values import Value, failure_in, to_text
from evaldsl.syntax import tree

_CARRIES_A_KEY = re.compile(r"authorization|cookie|(^|[-_])(api)?(key|token|secret|password)$", re.IGNORECASE)
# A variable that is passed on is a key, unless its value or its name shows that it is a setting.
_MAY_BE_A_KEY = re.compile(r"(?![/~.]|\w+://)(\w+ )?\S{16,}\s*")
_NAMES_A_SETTING = re.compile(
    r"(^|_)(MODEL|LLM|ENGINE|DEPLOYMENT|VERSION|REGION|LOCATION|HOST|PROXY|PROJECT|NAME|ID|EMAIL|OPTIONS|TZ|FILE|DIR)$"
    r"|PATH$",
    re.IGNORECASE,
)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_VARIABLE_NAME = re.compile(r"[A-Za-z_][\w.]*")


@dataclass
class SecretReader:
    """Compiles one declaration's secret fields. No secret passes through a template, a function or a message."""

    values: list[str] = field(default_factory=list)
    unset: list[str] = field(default_factory=list)
    secret_names: set[str] = field(default_factory=set)

    def found(self) -> Secrets:
        return Secrets(tuple(self.values), tuple(self.unset), frozenset(self.secret_names))

    def key(self, node: tree.Expression, context: Context) -> str | None:
        key = to_text(self._joined(node, context).value).strip()
        self._keep(key, context)
        return key or None

    def headers(self, node: tree.Expression, context: Context) -> Code:
        if isinstance(node, Inherited):
            return self.headers(node.value, context.of(node.author))
        if isinstance(node, tree.Binary) and node.operator == "+":
            left, right = (Operand(self.headers(side, context), side, named(side)) for side in (node.left, node.right))
            return compile_binary(node, left, right, context)
        if not isinstance(node, tree.RecordOf):
            code = compile_input(node, context)
            if not check_kind(code, Kind.RECORD, node, context, "`headers`"):
                return BROKEN
            return code
        headers = {header.name.text: self._header(header, context) for header in node.fields}
        return context.build(node, record_of(headers), types.of_kind(Kind.RECORD), headers.values())

    def constant_headers(self, node: tree.Expression, context: Context) -> dict[str, str]:
        """The headers of a model or a tool, which are the same for every row."""
        headers = self.headers(node, context).value or {}
        return {name: to_text(value) for name, value in headers.items()}

    def variables(self, node: tree.Expression, context: Context) -> dict[str, str]:
        """A program's variables, from a record of their values or a list of their names."""
        if isinstance(node, tree.RecordOf):
            written = {entry.name.text: self._entry(entry, context).value for entry in node.fields}
        else:
            code = compile_expression(node, context)
            written = code.value if code.constant else {}
        if not (isinstance(written, list | dict) and all(map(_is_variable_name, written))):
            hint = 'write `env: ["SHOP_TOKEN"]`, or `env: { MODE: "test", TOKEN: secret("SHOP_TOKEN") }`'
            context.error(node.span, "`env` must be a list of variables' names, or a record of their values", hint)
            return {}
        if isinstance(written, dict):
            return {name: to_text(value) for name, value in written.items()}
        return {name: self._passed_on(name, context) for name in written}

    def _passed_on(self, name: str, context: Context) -> str:
        value = context.module.compilation.environment.get(name, "")
        if not value:
            self.unset.append(name)
        context.module.compilation.secrets.update(keys_in_url(value))
        if _CARRIES_A_KEY.search(name):
            self._keep(value, context)
            self.secret_names.add(name)
        elif _MAY_BE_A_KEY.fullmatch(value) and not _NAMES_A_SETTING.search(name):
            self._keep(value, context)  # it may be a setting after all, so a new value still misses the cache
        return value

    def _header(self, header: tree.Field, context: Context) -> Code:
        name = header.name.text
        if not _HEADER_NAME.fullmatch(name):
            context.error(header.name.span, f"`{name}` cannot be the name of a header", "use letters, digits and `-`")
        return self._entry(header, context)

    def _entry(self, entry: tree.Field, context: Context) -> Code:
        """Compile one header or variable, and note its name if it carries a secret."""
        name = entry.name.text
        secrets_before = len(self.values) + len(self.unset)
        code = self._joined(entry.value, context)
        if code.constant and _CARRIES_A_KEY.search(name):
            self._keep(to_text(code.value).rpartition(" ")[2], context)
        if len(self.values) + len(self.unset) > secrets_before:
            self.secret_names.add(name)
        return code

    def _keep(self, value: str, context: Context) -> None:
        if value:
            self.values.append(value)
            context.module.compilation.secrets.add(value)

    def _joined(self, node: tree.Expression, context: Context) -> Code:
        """Compile texts and secrets that are joined with `+`."""
        if isinstance(node, Inherited):
            return self._joined(node.value, context.of(node.author))
        if isinstance(node, tree.Call) and node.callee == tree.Name(node.span, "secret"):
            return self._secret(node, context)
        if not (isinstance(node, tree.Binary) and node.operator == "+"):
            if context.columns:
                return compile_input(node, context)
            return compile_expression(node, context)
        parts = [self._joined(node.left, context), self._joined(node.right, context)]

        def run(scope: Scope) -> Value:
            values = [part.run(scope) for part in parts]
            return failure_in(values) or "".join(map(to_text, values))

        return context.build(node, run, types.TEXT, parts)

    def _secret(self, call: tree.Call, context: Context) -> Code:
        bound = bind(call, INTRINSICS["secret"], context)
        if not bound:
            return BROKEN
        name = compile_expression(bound["name"], Context(context.module))
        if not name.constant:
            return BROKEN
        if not _is_variable_name(name.value):
            message = "`secret()` takes the name of a variable, not the key"
            return context.error(call.span, message, "put the key in `.env`")
        value = context.module.compilation.environment.get(name.value, "").strip()
        self._keep(value, context)
        if not value:
            self.unset.append(name.value)
        return constant(value)


def _is_variable_name(name: Value) -> bool:
    return isinstance(name, str) and bool(_VARIABLE_NAME.fullmatch(name))
