"""The service's settings, from `CMDPKIT_*` variables."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SecretStr,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from cmdpkit import limits

MB = 1024**2
DEFAULT_PORT = 8000


def _split_commas(value: object) -> object:
    return [each.strip() for each in value.split(",")] if isinstance(value, str) else value


def _unless_a_service_link(port: object) -> object:
    """Kubernetes sets CMDPKIT_PORT=tcp://ADDRESS:PORT in every pod beside a service called cmdpkit."""
    return DEFAULT_PORT if str(port).startswith(("tcp://", "udp://", "sctp://")) else port


def _as_prefix(path: str) -> str:
    if not re.fullmatch(r"(/[\w~-][\w.~-]*)*", prefix := f"/{path.strip('/')}".rstrip("/"), re.ASCII):
        raise ValueError("expected a path such as /cmdpkit")
    return prefix


def _default_workers() -> int:
    # Unlike the standard library, it heeds a container's quota. It imports NumPy, so it comes late.
    from joblib import cpu_count

    return min(cpu_count(), 8)


Names = Annotated[list[str], NoDecode, BeforeValidator(_split_commas)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="CMDPKIT_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535), BeforeValidator(_unless_a_service_link)] = DEFAULT_PORT
    root_path: Annotated[str, AfterValidator(_as_prefix)] = ""
    """The path under which a proxy publishes the service."""
    data_dir: Path = Field(default_factory=lambda: Path.home() / ".cmdpkit")
    # Either URL may hold a password.
    database_url: str | None = Field(default=None, repr=False)
    broker_url: str | None = Field(default=None, repr=False)
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    api_key: SecretStr | None = None
    allowed_hosts: Names = []
    """Names by which clients reach the service, besides `localhost`, `host` and IP addresses."""
    cors_origins: Names = []

    max_upload_mb: PositiveInt = 2048
    max_table_mb: PositiveInt = limits.MAX_TABLE_BYTES // MB
    """After decompression."""
    max_json_mb: Annotated[int, Field(gt=0, le=limits.MAX_JSON_BYTES // MB)] = 64
    max_queued_jobs: PositiveInt = 10_000
    api_memory_mb: PositiveInt = 128
    """What the requests' work may take at once inside the API. Larger work gets a process of its own."""

    workers: PositiveInt = Field(default_factory=_default_workers)
    """How many jobs one process of `serve` or `worker` runs at once."""
    warm_up: bool = True
    """Compile every kernel before saying ready. Otherwise the first job that needs one waits for it."""
    lease_seconds: Annotated[float, Field(ge=2)] = 15
    """How long a worker may be silent before its jobs go to another."""
    shutdown_seconds: NonNegativeFloat = 5
    """How long running jobs may go on after a request to stop, before they return to the queue."""
    job_seconds: PositiveFloat = 86_400
    """The most time that a job may ask for, and what it gets if it does not ask."""
    job_memory_mb: PositiveInt = 8192
    """The same for memory."""
