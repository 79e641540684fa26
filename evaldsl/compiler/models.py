"""`model` declarations, with `--model`, `--backend` and `--concurrency`."""

from evaldsl.backend import load_backend
from evaldsl.compiler.context import Context
from evaldsl.compiler.fields import part_of, read_fields
from evaldsl.compiler.modules import Declared
from evaldsl.compiler.schemas import ModelFields
from evaldsl.compiler.secrets import SecretReader
from evaldsl.compiler.spec import Model
from evaldsl.errors import EvaldslError
from evaldsl.values import to_plain, to_text

_SENT = ("temperature", "top_p", "max_tokens", "seed", "stop", "reasoning_effort")
_OURS = {"model", "messages", "input", "stream"}


def compile_model(declared: Declared) -> Model:
    fields, written = read_fields(declared, ModelFields)
    compilation = declared.module.compilation
    overrides = compilation.overrides
    if declared.name in overrides.models:
        dropped = {"backend": "litellm", "base_url": None, "api_key": None, "headers": None}
        fields = fields.model_copy(update={"id": overrides.models[declared.name], **dropped})
    backend, keeps_format = overrides.backend or fields.backend, True
    try:
        keeps_format = load_backend(backend, compilation.backends).keeps_format
    except EvaldslError as error:
        if overrides.backend or fields.backend == "litellm":
            raise
        declared.module.error(written["backend"].node.span, error.message, error.hint)
    if fields.base_url and not fields.base_url.startswith(("http://", "https://")):
        message = "`base_url` must start with http:// or https://"
        declared.module.error(written["base_url"].node.span, message, 'write it like "http://localhost:8000/v1"')
    for name in (fields.extra or {}).keys() & _OURS:
        span = part_of(written["extra"].node, name).span
        written["extra"].module.error(span, f"`extra` cannot set `{name}`, which the run decides", "delete it")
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
    )
