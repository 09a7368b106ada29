"""A party's settings: `triplemint.toml` in its folder, overridden by `TRIPLEMINT_<NAME>` variables."""

import difflib
import ipaddress
import json
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, ValidationError, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, PydanticBaseSettingsSource, SettingsConfigDict

from triplemint.common.errors import InvalidInput, explain
from triplemint.common.party.hosts import host_problem
from triplemint.common.party.identity import Port, Service
from triplemint.common.runtime.logs import LogFormat
from triplemint.common.stock import DEFAULT_SECURITY, MAX_SECURITY, ProtocolName

PORT_SETTINGS = ("node_port", "engine_port", "node_peer_port", "engine_peer_port")
MAX_RELAY_DELAY = 300
EVERY_ADDRESS = "*"

_PREFIX = "TRIPLEMINT_"
# Variables that commands read, but that are not settings.
_OTHER_VARIABLES = ("URL", "ENGINE_URL", "TOKEN", "CA_FILE", "PASSPHRASE")
# Kubernetes describes each service to every pod in variables of these forms, which start with the service's name.
_SERVICE_VARIABLE = re.compile(
    r"\w+_(SERVICE_(HOST|PORT(_\w+)?)=.*|PORT_\d+_(TCP|UDP|SCTP)(_\w+)?=.*|PORT=(TCP|UDP|SCTP)://.*)", re.IGNORECASE
)

Items = Annotated[int, Field(ge=0)]
OrlandiGenerator = Literal["paillier", "lattice"]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, extra="forbid", frozen=True, env_ignore_empty=True)

    settings_version: Literal[1] = Field(1, description="The format of this folder.")
    api_host: str = Field("127.0.0.1", description="Where REST is served. Off loopback it needs the TLS settings.")
    node_port: Port = Field(8100, description="The node's REST port.")
    engine_port: Port = Field(8101, description="The engine's REST port.")
    peer_host: str = Field(
        EVERY_ADDRESS, description="Where to listen for the other parties. * is every IPv4 and IPv6 address."
    )
    node_peer_port: Port = Field(8102, description="The port for the other parties' nodes.")
    engine_peer_port: Port = Field(8103, description="The port for the other parties' engines.")
    tls_certificate: str = Field("", description="A PEM certificate chain for the REST ports, valid for api_name.")
    tls_key: str = Field("", description="Its private key. Both paths are relative to this folder.")
    api_name: str = Field("", description="The host name by which REST is reached, if that is not api_host.")
    engine_api_name: str = Field("", description="The engine's, if it runs apart from the node.")
    broker: str = Field(
        "",
        pattern=r"^(rediss?://.+)?$",
        repr=False,
        description="A Redis URL, such as redis://127.0.0.1:6379/0. If empty, tasks go through this folder.",
    )
    allowed_protocols: Annotated[list[ProtocolName], NoDecode] = Field(
        list(get_args(ProtocolName)), min_length=1, description="Policy: the protocols of jobs and computations."
    )
    min_security: int = Field(
        DEFAULT_SECURITY, ge=1, le=MAX_SECURITY, description="Policy: their least security level, in bits."
    )
    allow_insecure: bool = Field(False, description="Policy: whether to make and use stock with short keys.")
    generator: OrlandiGenerator = Field(
        "paillier", description="Policy: lattice consents to that orlandi generator, and is the default once all do."
    )
    peer_quota: Items = Field(10**9, description="Policy: the items that each other party may order in 24 hours.")
    peer_quotas: Annotated[dict[str, Items], NoDecode] = Field(
        {}, description='Policy: other quotas for some parties, by name, such as {"beta" = 50000}.'
    )
    stock_cap: Items = Field(10**9, description="Policy: the most items in stock and on order, over all pools.")
    kernel: str = Field("auto", description="The arithmetic for Paillier: auto, ifma, avx2, portable or gmpy2.")
    log_format: LogFormat = Field("text", description="text, or json for one JSON object a line.")
    round_timeout: float = Field(600, gt=0, description="Seconds that a batch waits for one message of a peer.")
    accept_timeout: float = Field(30, gt=0, description="Seconds that a new job waits for a party that is down.")
    outage_timeout: float = Field(3600, gt=0, description="Seconds that an accepted job waits for one.")
    incident_limit: int = Field(20, ge=0, description="More incidents than this within 30 days halt the node's jobs.")
    relay_delay: float = Field(
        30, ge=0.001, le=MAX_RELAY_DELAY, description="dgkn: seconds that cover a message's delay and clock skew."
    )
    linger_timeout: float = Field(
        86_400, gt=0, description="dgkn: seconds that a lost link is dialled, and shares are kept for a slow party."
    )

    @field_validator("*")
    @classmethod
    def _no_nul(cls, value: object) -> object:
        if isinstance(value, str) and "\0" in value:
            raise ValueError("it has a NUL character")
        return value

    @field_validator("api_host", "peer_host", "api_name", "engine_api_name")
    @classmethod
    def _is_a_host(cls, host: str, info: ValidationInfo) -> str:
        if host and (info.field_name, host) != ("peer_host", EVERY_ADDRESS) and (problem := host_problem(host)):
            raise ValueError(problem)
        return host

    @field_validator("round_timeout")
    @classmethod
    def _finite(cls, seconds: float) -> float:
        """Cap the timeout at a year. JSON cannot carry `inf` to the workers, and no wait may be endless."""
        return min(seconds, 365 * 86_400.0)

    @field_validator("allowed_protocols", mode="before")
    @classmethod
    def _list_from_a_variable(cls, value: object) -> object:
        return re.findall(r"""[^][\s,"']+""", value) if isinstance(value, str) else value

    @field_validator("peer_quotas", mode="before")
    @classmethod
    def _table_from_a_variable(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        return {name.strip(): quota for name, _, quota in (pair.partition("=") for pair in value.split(","))}

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        variables = EnvSettingsSource(settings_cls)
        variables.env_vars = {
            name: value for name, value in variables.env_vars.items() if not _describes_a_service(name, value)
        }
        return variables, init_settings

    def api_port(self, service: Service) -> int:
        return self.node_port if service == "node" else self.engine_port

    def peer_port(self, service: Service) -> int:
        return self.node_peer_port if service == "node" else self.engine_peer_port

    def url(self, service: Service) -> str:
        name = (service == "engine" and self.engine_api_name) or self.api_name
        host = name or {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.api_host, self.api_host)
        return f"{'https' if self.tls_certificate else 'http'}://{address(host, self.api_port(service))}"


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_variables() -> list[str]:
    """Refuse a TRIPLEMINT_ variable that looks misspelt. Return the other unknown ones, which may be a script's."""
    known = [*map(str.upper, Settings.model_fields), *_OTHER_VARIABLES]
    names = [name for name in sorted(os.environ) if name.upper().startswith(_PREFIX)]
    names = [name for name in names if not _describes_a_service(name, os.environ[name])]
    unknown = [name for name in names if name.upper().removeprefix(_PREFIX) not in known]
    for name in unknown:
        for meant in difflib.get_close_matches(name.upper().removeprefix(_PREFIX), known, 1):
            raise InvalidInput(f"the variable {name} is not a setting.", hint=f"unset it, or write {_PREFIX}{meant}.")
    return unknown


def read_settings(path: Path) -> Settings:
    check_variables()
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as problem:
        raise InvalidInput(f"{path} is not valid TOML: {problem}.", hint="correct that line.") from None
    except (ValueError, RecursionError):
        raise InvalidInput(f"{path} has a value that is too long or too deeply nested.", hint="correct it.") from None
    if values.get("settings_version", 1) != 1:
        raise InvalidInput(f"{path} is from a newer triplemint.", hint="upgrade triplemint.")
    if unknown := sorted(values.keys() - Settings.model_fields.keys()):
        raise InvalidInput(
            f'{path} has the unknown setting "{unknown[0]}".', hint=f"use {', '.join(Settings.model_fields)}."
        )
    try:
        return Settings(**values)
    except ValidationError as problems:
        hint = "correct it there, or in its TRIPLEMINT_ variable."
        raise InvalidInput(f"a setting in {path} is wrong: {explain(problems.errors())}", hint=hint) from None


def render_settings(chosen: dict[str, Any]) -> str:
    """Return a settings file with the `chosen` values, and every other setting's default as a comment."""
    defaults = "\n".join(
        f"# {field.description}\n# {name} = {_toml(field.default)}\n" for name, field in Settings.model_fields.items()
    )
    return amend_settings(defaults, {"settings_version": 1, **chosen})


def amend_settings(text: str, chosen: dict[str, Any]) -> str:
    """Return the settings file `text` with the `chosen` values set in place."""
    lines = text.splitlines()
    for name, value in chosen.items():
        places = [k for mark in ("", "# ") for k, line in enumerate(lines) if re.match(rf"\s*{mark}{name}\s*=", line)]
        place = places[0] if places else len(lines)
        lines[place : place + 1] = [f"{name} = {_toml(value)}"]
    return "\n".join(lines) + "\n"


def _describes_a_service(name: str, value: str | None) -> bool:
    """Return whether Kubernetes set this variable, as in TRIPLEMINT_NODE_PORT=tcp://10.0.0.1:8100."""
    return _SERVICE_VARIABLE.fullmatch(f"{name}={value}") is not None


def _toml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(", ", " = "))
