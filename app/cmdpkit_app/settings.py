"""The service's settings, from `CMDPKIT_*` variables."""

import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from cmdpkit import limits

MB = 1024**2


def _split_commas(value: object) -> object:
    return [each.strip() for each in value.split(",")] if isinstance(value, str) else value


Names = Annotated[list[str], NoDecode, BeforeValidator(_split_commas)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="CMDPKIT_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8000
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

    workers: PositiveInt = Field(default_factory=lambda: min(os.cpu_count() or 1, 8))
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
