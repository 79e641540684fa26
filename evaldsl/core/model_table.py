"""The table of models that ships with litellm. It is read as a file, because litellm takes seconds to import."""

import json
from collections.abc import Mapping
from datetime import date
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

TABLE_FILE = "model_prices_and_context_window_backup.json"
_NOT_MODELS = ("sample_spec", "fallback_generalizations")


@cache
def model_table() -> dict[str, Any]:
    spec = find_spec("litellm")
    file = Path(spec.origin).with_name(TABLE_FILE) if spec and spec.origin else None
    return dict(json.loads(file.read_bytes())) if file and file.is_file() else {}


def row_of(table: Mapping[str, Any], model_id: str) -> dict[str, Any] | None:
    """What the table says of a model named in litellm's way, or None if it is not there."""
    row = _resolved(table, model_id)
    provider, slash, name = model_id.partition("/")
    if row is None and slash:
        # Some providers' rows have no prefix, but another provider's row for the same name must not pass.
        row = _resolved(table, name)
        owner = str(row.get("litellm_provider")) if row else ""
        if owner != provider and not owner.startswith((f"{provider}-", f"{provider}_converse", f"{provider}_chat")):
            return None
    return row


def _resolved(table: Mapping[str, Any], key: str) -> dict[str, Any] | None:
    followed = set(_NOT_MODELS)
    while key not in followed:
        followed.add(key)
        row: dict[str, Any] | None = table.get(key)
        if row is None or "alias_of" not in row:
            return row
        key = row["alias_of"]
    return None


def retirement_date(model_id: str) -> date | None:
    try:
        return date.fromisoformat(str((row_of(model_table(), model_id) or {}).get("deprecation_date")))
    except ValueError:
        return None


def lacks_batches(model_id: str) -> bool:
    """Whether the table lists the model's endpoints without that of batches, and gives it no batch price either."""
    row = row_of(model_table(), model_id) or {}
    return (
        "/v1/batch" not in row.get("supported_endpoints", ["/v1/batch"]) and "input_cost_per_token_batches" not in row
    )


def is_provider(name: str) -> bool:
    return any(row.get("litellm_provider") == name for row in model_table().values())
