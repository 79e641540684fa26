"""`model` declarations, with `--model`, `--backend` and `--concurrency`."""

import re
from contextlib import suppress
from datetime import date

from evaldsl.backend import Endpoint, load_backend
from evaldsl.compiler.declarations.fields import part_of, read_fields
from evaldsl.compiler.declarations.model_ids import id_warning
from evaldsl.compiler.declarations.schemas import ModelFields
from evaldsl.compiler.declarations.secrets import SecretReader
from evaldsl.compiler.expressions.context import Context
from evaldsl.compiler.loading.modules import Declared
from evaldsl.compiler.spec import Model
from evaldsl.core.errors import EvaldslError, listing
from evaldsl.core.values import to_plain, to_text

_SENT = ("temperature", "top_p", "max_tokens", "seed", "stop", "reasoning_effort")
_OURS = {"model", "messages", "input", "stream"}
_THIS_MACHINE = "this machine"


def compile_model(declared: Declared) -> Model:
    fields, written = read_fields(declared, ModelFields)
    compilation = declared.module.compilation
    overrides = compilation.overrides
    dropped = []
    at_provider = overrides.models.get(f"{declared.name}.provider")
    if replacement := at_provider or overrides.models.get(declared.name):
        dropped = [name for name in ("base_url", "headers") if getattr(fields, name)]
        plain = {"backend": "litellm", "base_url": None, "api_key": None, "headers": None}
        fields = fields.model_copy(update={"id": replacement, **plain})
    if id_ := overrides.models.get(f"{declared.name}.id"):
        fields = fields.model_copy(update={"id": id_})
    backend, keeps_format = overrides.backend or fields.backend, True
    try:
        keeps_format = load_backend(backend, compilation.backends).keeps_format
    except EvaldslError as error:
        if overrides.backend or fields.backend == "litellm":
            raise
        declared.module.error(written["backend"].node.span, error.message, error.hint)
    if dropped and not at_provider:
        where = _destination(backend, fields.id, declared)
        message = f"`--model` discards the {listing(dropped)} of `{declared.name}`, so its rows will go to {where}"
        hint = (
            f"to change only the id, use `--model {declared.name}.id={fields.id}`; to send the rows there, use "
            f"`--model {declared.name}.provider={fields.id}`"
        )
        field = written[dropped[0]]
        do_rows_leave = "base_url" in dropped and where != _THIS_MACHINE
        (field.module.error if do_rows_leave else field.module.warning)(field.name.span, message, hint)
    if "id" in written and (warning := id_warning(fields.id, backend, fields.base_url, date.today())):
        written["id"].module.warning(written["id"].node.span, *warning)
    if fields.base_url and not fields.base_url.startswith(("http://", "https://")):
        message = "`base_url` must start with http:// or https://"
        declared.module.error(written["base_url"].node.span, message, 'write it like "http://localhost:8000/v1"')
    for name in (fields.extra or {}).keys() & _OURS:
        span = part_of(written["extra"].node, name).span
        written["extra"].module.error(span, f"`extra` cannot set `{name}`, because evaldsl sets it", "delete it")
    secrets = SecretReader()
    key, headers = fields.api_key, fields.headers
    api_key = secrets.key(key.node, Context(key.module, "`api_key`")) if key else None
    sent_headers = secrets.headers(headers.node, Context(headers.module, "`headers`")).value if headers else None
    return Model(
        name=declared.name,
        id=fields.id,
        backend=backend,
        keeps_format=keeps_format,
        base_url=fields.base_url,
        api_key=api_key,
        headers={name: to_text(value) for name, value in (sent_headers or {}).items()},
        secrets=secrets.found(),
        settings={name: getattr(fields, name) for name in _SENT if getattr(fields, name) is not None},
        extra=to_plain(fields.extra or {}),
        concurrency=overrides.concurrency or fields.concurrency,
        rpm=fields.rpm,
        tpm=fields.tpm,
        timeout=fields.timeout,
        retries=fields.retries,
        price=(fields.price.input, fields.price.output) if fields.price else None,
        version=fields.version,
    )


def _destination(backend: str, id_: str, declared: Declared) -> str:
    compilation, address = declared.module.compilation, None
    with suppress(Exception):  # a faulty backend is reported before the first call
        made = load_backend(backend, compilation.backends)(Endpoint(id_, environment=compilation.environment))
        address = _THIS_MACHINE if made.free else getattr(made, "destination", made.address)
    # A query or a user name may hold a key.
    return re.sub(r"(?<=//)[^/]*@|\?.*", "", address) if address else f"the provider of `{id_}` itself"
