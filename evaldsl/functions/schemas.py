"""JSON Schema checks that never reach the network."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from evaldsl.core.values import Value, to_text
from evaldsl.functions.declaring import CannotCompute
from evaldsl.functions.patterns import first_match


def schema_problem(schema: Value) -> str | None:
    """Say why a JSON Schema, given as a record or as JSON text, cannot be used, if it cannot."""
    try:
        validator_of(to_text(schema))
    except CannotCompute as error:
        return error.failure.reason
    return None


def follows(value: Value, validator: Any) -> bool:
    return breach_of(value, validator) is None


def breach_of(value: Value, validator: Any) -> str | None:
    """Return the first way in which a value does not follow a schema."""
    from referencing.exceptions import Unresolvable

    try:
        error = next(validator.iter_errors(value), None)
        if error is None:
            return None
        return f"{error.json_path}: {error.message}".removeprefix("$: ").removeprefix("$.")
    except Unresolvable as error:
        raise _unusable(f"its reference `{error.ref}` cannot be resolved") from None
    except RecursionError:
        raise _unusable("it refers to itself endlessly, or the value is nested too deeply") from None


@lru_cache(maxsize=128)
def validator_of(source: str) -> Any:
    import jsonschema
    from referencing import Registry, Resource
    from referencing.jsonschema import DRAFT202012

    from evaldsl.data import parse_json

    try:
        schema = parse_json(source)
    except ValueError as error:
        raise _unusable(f"it is not JSON: {error}") from None
    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        raise _unusable('it must be a record, such as { type: "object" }')
    draft = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    registry: Registry[Any] = Registry()  # empty, and with no way to fetch
    try:
        draft.check_schema(schema)
        resource = Resource.from_contents(schema, DRAFT202012)
        _check_references(resource, registry.resolver_with_root(resource))
    except jsonschema.SchemaError as error:
        raise _unusable(f"at `{error.json_path}`, {error.message[:200]}") from None
    except RecursionError:
        raise _unusable("it nests too deeply") from None
    # With `$schema` left in, a reference to the root would go back to the draft's own, unguarded `pattern`.
    schema.pop("$schema", None)
    return jsonschema.validators.extend(draft, {"pattern": _pattern})(schema, registry=registry)  # type: ignore[no-untyped-call]


def _check_references(resource: Any, resolver: Any) -> None:
    from referencing.exceptions import Unresolvable

    reference = None
    if isinstance(resource.contents, dict):
        reference = resource.contents.get("$ref")
    if isinstance(reference, str):
        try:
            resolver.lookup(reference)
        except (Unresolvable, ValueError):
            raise _unusable(
                f"its reference `{reference}` points outside the schema, and evaldsl does not fetch schemas; put that "
                "part under `$defs`"
            ) from None
    for part in resource.subresources():
        _check_references(part, resolver.in_subresource(part))


def _pattern(validator: Any, pattern: str, value: Value, schema: Value) -> Iterator[Exception]:
    from jsonschema import ValidationError

    if isinstance(value, str) and not first_match(pattern, value):
        yield ValidationError("does not match")


def _unusable(problem: str) -> CannotCompute:
    return CannotCompute(f"the schema cannot be used: {problem}", "bad schema")
