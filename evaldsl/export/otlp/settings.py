"""OpenTelemetry's standard variables, read and checked.

The SDK reads only the process's environment, and not `.env`. It also passes over a bad value with a line in its log,
which for a header holds the key.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from evaldsl.core.errors import EvaldslError

_PREFIX = "OTEL_EXPORTER_OTLP_"
_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+)\s*=\s*([ !#-:<-\[\]-~]*)", re.ASCII)
_KEY_HEADER = re.compile("auth|key|token|secret|password|cookie")
_FILES = ("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY")


@dataclass(frozen=True)
class Settings:
    endpoint: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    timeout: float  # for one request, in seconds
    compression: str
    files: dict[str, str | None]  # by the names in `_FILES`
    resource: dict[str, str]

    @property
    def address(self) -> str:
        """The endpoint without a password or a query, either of which may be a key."""
        parts = urlsplit(self.endpoint)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    @property
    def secrets(self) -> list[str]:
        """Beside those that a `Redactor` finds in the environment, which are the long ones."""
        parts = urlsplit(self.endpoint)
        keys = (value.rpartition(" ")[2] for name, value in self.headers.items() if _KEY_HEADER.search(name))
        return [*keys, parts.password or "", *(value for _, value in parse_qsl(parts.query))]


def read_settings(environment: Mapping[str, str]) -> Settings:
    def setting(suffix: str) -> tuple[str, str]:
        """The variable that counts, and its value. The one for traces outranks the general one."""
        name = f"{_PREFIX}TRACES_{suffix}"
        if not environment.get(name, "").strip():
            name = _PREFIX + suffix
        return name, environment.get(name, "").strip()

    if environment.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        raise EvaldslError("OTEL_SDK_DISABLED is true, so nothing could be sent", "unset it for this command")
    name, protocol = setting("PROTOCOL")
    if protocol not in ("", "http/protobuf"):
        hint = "set it to `http/protobuf`, and give the collector's HTTP port, which is usually 4318"
        raise EvaldslError(f"{name} is `{protocol}`, which evaldsl does not support", hint)
    name, compression = setting("COMPRESSION")
    if compression.lower() not in ("", "none", "gzip", "deflate"):
        raise EvaldslError(f"{name} is `{compression}`", "set it to `gzip`, `deflate` or `none`")
    return Settings(
        _endpoint(*setting("ENDPOINT")),
        _headers(*setting("HEADERS")),
        _timeout(*setting("TIMEOUT")),
        compression.lower() or "none",
        {suffix: _file(*setting(suffix)) for suffix in _FILES},
        _resource(environment),
    )


def _endpoint(name: str, value: str) -> str:
    value = value or "http://localhost:4318"
    try:
        parts = urlsplit(value)
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and " " not in value
    except ValueError:
        is_sound = False
    if not is_sound:
        raise EvaldslError(f"{name} is not an HTTP address", "write it like `http://localhost:4318`")
    if "TRACES" in name:
        return value
    if parts.path.rstrip("/").endswith("/v1/traces"):
        hint = f"remove that, or set {_PREFIX}TRACES_ENDPOINT instead"
        raise EvaldslError(f"{name} ends in `/v1/traces`, which would be added to it again", hint)
    return parts._replace(path=parts.path.rstrip("/") + "/v1/traces").geturl()


def _headers(name: str, value: str) -> dict[str, str]:
    headers = {}
    for number, entry in enumerate(filter(None, map(str.strip, value.split(","))), 1):
        parts = _HEADER.fullmatch(entry)
        text = unquote(parts[2]).strip() if parts else ""
        if not (parts and text.isascii() and text.isprintable()):
            hint = (
                "write it like `api-key=KEY,project=NAME`, with `%2C` for a comma and `%3B` for a semicolon in a value"
            )
            raise EvaldslError(f"entry {number} of {name} is not a header", hint)
        headers[parts[1].lower()] = text
    return headers


def _timeout(name: str, value: str) -> float:
    """Return seconds. Python's SDK reads those, and the specification says milliseconds; the size tells which."""
    value = value or "10"
    if not re.fullmatch(r"\d{1,7}(\.\d+)?", value, re.ASCII) or not float(value):
        raise EvaldslError(f"{name} is `{value}`, which is not a duration", "give the seconds to wait, such as 10")
    number = float(value)
    if number >= 500:
        return number / 1000
    return number


def _file(name: str, value: str) -> str | None:
    """Return the file's full path, since a target may change the working directory."""
    if not value:
        return None
    if not Path(value).exists():
        message = f"{name} names `{value}`, and there is no such file"
        raise EvaldslError(message, "correct the path, or unset the variable")
    return str(Path(value).absolute())


def _resource(environment: Mapping[str, str]) -> dict[str, str]:
    resource = {"service.name": "evaldsl"}
    for number, entry in enumerate(environment.get("OTEL_RESOURCE_ATTRIBUTES", "").split(","), 1):
        name, sign, value = entry.partition("=")
        if sign and name.strip():
            resource[name.strip()] = unquote(value.strip())
        elif entry.strip():
            message = f"entry {number} of OTEL_RESOURCE_ATTRIBUTES is not NAME=VALUE"
            raise EvaldslError(message, "write it like `team=search,stage=test`")
    if service := environment.get("OTEL_SERVICE_NAME"):
        resource["service.name"] = service
    return resource
