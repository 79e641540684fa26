"""An eval's `accept`: the blockers that its authors have decided to live with, each with their reason."""

from evaldsl.compiler.declarations.fields import part_of
from evaldsl.compiler.declarations.schemas import Written
from evaldsl.compiler.expressions.context import BROKEN, Context
from evaldsl.compiler.expressions.nodes import compile_expression
from evaldsl.records.notices import is_acceptable

_EXAMPLE = 'write it like `accept: { "rows-removed:9f3c": "The product line was retired." }`'


def compile_accepted(field: Written | None) -> dict[str, str]:
    if field is None:
        return {}
    context = Context(field.module, "`accept`")
    code = compile_expression(field.node, context)
    if not isinstance(code.value, dict):
        if code is not BROKEN:
            context.error(field.node.span, "`accept` must be a record of blockers' ids and reasons", _EXAMPLE)
        return {}
    for notice_id, reason in code.value.items():
        span = part_of(field.node, notice_id).span
        if not is_acceptable(notice_id):
            hint = "copy the id from the line that the blocked run prints"
            context.error(span, f"`{notice_id}` is not the id of a blocker that can be accepted", hint)
        elif not (isinstance(reason, str) and reason.strip()):
            context.error(span, f"`{notice_id}` needs a reason, as text", _EXAMPLE)
    return code.value
