"""`checklist(output, criteria)`: a call of a rubric for each of a row's items.

The compiler reads every row's items, so it knows how low the score and each tag can fall. Tags are field columns, like
the checks of `expect`.
"""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from evaldsl.compiler.evaluation.checklist_items import read_items
from evaldsl.compiler.evaluation.checklists import CONTEXT, CRITERION, OUTPUT, ChecklistCall
from evaldsl.compiler.expressions import types
from evaldsl.compiler.expressions.arguments import Compile, bind, compile_argument
from evaldsl.compiler.expressions.checklist_rubrics import find_rubric, parameters_of
from evaldsl.compiler.expressions.context import BROKEN, Code, Context, Origin, variable
from evaldsl.compiler.expressions.effects import JUDGE_OPTIONS, compile_judgement
from evaldsl.compiler.expressions.expect import compile_lists
from evaldsl.compiler.spec import Judgement, Rubric
from evaldsl.core.checklists import Checklist, lowest_share, places_by_tag
from evaldsl.core.errors import EvaldslError, counted
from evaldsl.core.signatures import Kind, Parameter, Signature
from evaldsl.core.values import Value, failure_in, missing_in
from evaldsl.stats.frames import slice_key
from evaldsl.syntax import tree

_MOST_REPORTED = 10
_TOGETHER = Parameter("together", Kind.TRUTH, False, option=True)

CHECKLIST = Signature(
    "checklist",
    (
        Parameter("output"),
        Parameter("criteria"),
        Parameter("context", default=None),
        Parameter("rubric", default=None),
        _TOGETHER,
    ),
    Kind.NUMBER,
    "Judges the output by each item of [a list of weighted criteria](checks.md#weighted-criteria), and gives the "
    "points earned divided by the sum of the positive points. It also takes the options of a rubric's call, such as "
    "`judge`.",
    "checks",
)


def compile_checklist(call: tree.Call, context: Context, compile_node: Compile) -> Code:
    bound = bind(call, CHECKLIST, context, JUDGE_OPTIONS)
    if bound is None:
        return BROKEN
    nodes = {OUTPUT: bound["output"], CRITERION: bound["criteria"]}
    codes = {OUTPUT: compile_node(nodes[OUTPUT]), CRITERION: compile_lists(nodes[CRITERION], context, compile_node)}
    if "context" in bound:
        nodes[CONTEXT] = bound["context"]
        codes[CONTEXT] = compile_node(nodes[CONTEXT])
    if CONTEXT in codes and codes[CONTEXT].type == types.NONE:
        del codes[CONTEXT], nodes[CONTEXT]
    together = compile_argument(bound.get("together"), _TOGETHER, CHECKLIST.name, context, compile_node)
    rubric = find_rubric(bound.get("rubric"), context)
    if BROKEN in (*codes.values(), together) or rubric is None:
        return BROKEN
    if not isinstance(together.value, bool):
        return context.error(bound["together"].span, "`together` must be true or false", "write `together: true`")
    try:
        parameters = parameters_of(rubric, CONTEXT in nodes, together.value)
    except EvaldslError as error:
        return context.error(bound["rubric"].span, error.message, error.hint)

    criteria = codes[CRITERION]
    survey = _ItemSurvey(bound["criteria"], context)
    survey.read(criteria)

    def compile_slot(node: tree.Expression) -> Code:
        """The arguments are evaluated once for the row, and each item's call reads them from the scope."""
        for slot, own in nodes.items():
            if node is own:
                return variable(slot, codes[slot].type, source=codes[slot].source)
        return compile_node(node)

    arguments = {parameters[slot]: node for slot, node in nodes.items()}
    arguments |= {option.name: bound[option.name] for option in JUDGE_OPTIONS.parameters if option.name in bound}
    inner = replace(context, looped=context.looped or not together.value)
    if criteria.source > Origin.DATA:  # there may turn out to be no items
        inner = inner.branch()
    judgement = compile_judgement(_call_with(call, arguments), rubric, inner, compile_slot)
    if judgement is BROKEN:
        return BROKEN

    type_ = survey.type_of_value(criteria, rubric)
    assert type_.checklist
    context.trace.check_names.update(type_.checklist.lowest)
    context.trace.declares_direction = True
    material = {slot: code.run for slot, code in codes.items() if slot != CRITERION}
    asked = context.trace.sites[-1].effect
    assert isinstance(asked, Judgement)
    checklist_call = ChecklistCall(
        type_.checklist,
        context.step,
        criteria.run,
        material,
        judgement.run,
        asked.combine,
        together.value,
        is_of_target=criteria.source is Origin.TARGET,
    )
    return Code(checklist_call.run, type_, source=Origin.OTHER)


def _call_with(call: tree.Call, arguments: dict[str, tree.Expression]) -> tree.Call:
    named = (tree.Argument(node.span, tree.Name(node.span, name), node) for name, node in arguments.items())
    return replace(call, arguments=tuple(named))


@dataclass
class _ItemSurvey:
    """Reads every row's items before the run, for their mistakes and for how low a value can be."""

    node: tree.Expression
    context: Context
    lists: int = 0  # that have items
    lowest: float = 0
    of_tags: dict[str, float] = field(default_factory=dict)  # the lowest values, by `slice_key`
    spellings: dict[str, str] = field(default_factory=dict)  # the same

    def read(self, criteria: Code) -> None:
        mistakes: dict[tuple[str, str | None], list[str]] = {}  # the places of each
        rows = 0
        for place, given in self._lists(criteria):
            rows += 1
            try:
                self._add(given)
            except EvaldslError as error:
                if (error.message, error.hint) in mistakes or len(mistakes) < _MOST_REPORTED:
                    mistakes.setdefault((error.message, error.hint), []).append(place)
        for (message, hint), (place, *others) in mistakes.items():
            if others:
                message += f" (and on {counted(len(others), 'more row')})"
            self.context.error(self.node.span, place + message, hint)
        if rows and not (self.lists or mistakes):
            hint = "name the column that contains the criteria"
            self.context.error(self.node.span, "no row has an item here, so nothing would be scored", hint)

    def _lists(self, criteria: Code) -> Iterator[tuple[str, Value]]:
        """Yield each list that is known before the run, after the words that say where it is."""
        context = self.context
        if criteria.constant:
            yield "", criteria.value
        elif context.rows and criteria.source <= Origin.DATA and not context.looped:
            for row, scope in context.rows():
                try:
                    given = criteria.run(scope)
                except KeyError:  # a let that attaches a file has no value before the run
                    return
                yield f"{row.place}: ", given

    def _add(self, given: Value) -> None:
        if absent := failure_in(given) or missing_in(given):
            raise EvaldslError(f"the checklist cannot be read: {absent.reason}", "correct the row, or the expression")
        items = read_items(given)
        if not items:
            return
        self.lists += 1
        self.lowest = min(self.lowest, lowest_share(items))
        for tag in {tag for item in items for tag in item.tags}:
            spelling = unicodedata.normalize("NFC", tag)
            self.spellings[slice_key(tag)] = min(spelling, self.spellings.get(slice_key(tag), spelling))
        keyed = [replace(item, tags=tuple({slice_key(tag) for tag in item.tags})) for item in items]
        for key, places in places_by_tag(keyed).items():
            self.of_tags[key] = min(self.of_tags.get(key, 0), lowest_share([items[place] for place in places]))

    def type_of_value(self, criteria: Code, rubric: Rubric) -> types.Type:
        """Without the rows' items, a value has no known lowest, unless the items are texts."""
        low = None
        if self.lists or (criteria.type.item == types.TEXT and criteria.source > Origin.DATA):
            low = self.lowest
        lowest = {self.spellings[key]: self.of_tags[key] for key in sorted(self.of_tags)}
        return replace(types.FRACTION, low=low, better=1, checklist=Checklist(rubric.scale, lowest))
