"""Named keys, and the browser sessions opened with them. Only digests of either are stored."""

import hashlib
import secrets
from typing import NamedTuple

from sqlalchemy import Connection, RowMapping, bindparam, delete, insert, select, update

from cmdpkit.results.http_records import KeyRequest, NewKey, Role
from cmdpkit_app.settings import Settings
from cmdpkit_app.store import resources
from cmdpkit_app.store.sql.database import Database, Now
from cmdpkit_app.store.sql.schema import keys, sessions

KEY_FILE = "api-key"
SESSION_SECONDS = 14 * 86_400

_ACTIVE = select(keys.c.id, keys.c.role).where(keys.c.revoked_at.is_(None))
_REVOKE = update(keys).where(keys.c.revoked_at.is_(None)).values(revoked_at=Now())
_BY_KEY = _ACTIVE.where(keys.c.digest == bindparam("digest"))
_BY_SESSION = _ACTIVE.join(sessions).where(
    sessions.c.digest == bindparam("digest"), sessions.c.expires_at > Now()
)


class Caller(NamedTuple):
    key_id: str
    role: Role


def create_key(connection: Connection, name: str, role: Role) -> tuple[RowMapping, str]:
    """The key's row, and the key itself, which cannot be read again."""
    key = _new_secret()
    return resources.add(connection, keys, name=name, role=role, digest=_digest(key)), key


def add_key(database: Database, request: KeyRequest) -> NewKey:
    with database.write() as connection:
        row, key = create_key(connection, request.name, request.role)
    return resources.describe(NewKey, {**row, "key": key})


def revoke_key(connection: Connection, key_id: str) -> None:
    """The key's sessions end with it."""
    resources.get(connection, keys, key_id)
    connection.execute(_REVOKE.where(keys.c.id == key_id))


def find_key(connection: Connection, key: str) -> Caller | None:
    """None if it is unknown or revoked."""
    row = connection.execute(_BY_KEY, {"digest": _digest(key)}).first()
    return None if row is None else Caller(*row)


def first_key(database: Database, settings: Settings) -> str | None:
    """Register the key from the settings or the data folder, making one if need be.

    Returns it, or None if it was revoked. A revoked key never comes back.
    """
    return database.with_reserve(_first_key, database, settings)


def _first_key(database: Database, settings: Settings) -> str | None:
    with database.write_alone() as connection:
        if settings.api_key:
            key = settings.api_key.get_secret_value()
            connection.execute(_REVOKE.where(keys.c.from_settings, keys.c.digest != _digest(key)))
            _register(connection, key, "CMDPKIT_API_KEY")
        else:
            key = _key_in_data_folder(connection, settings)
        return key if find_key(connection, key) else None


def open_session(connection: Connection, key_id: str) -> str:
    token = _new_secret()
    connection.execute(delete(sessions).where(sessions.c.expires_at <= Now()))
    connection.execute(
        insert(sessions).values(digest=_digest(token), key_id=key_id, expires_at=Now() + SESSION_SECONDS)
    )
    return token


def find_session(connection: Connection, token: str) -> Caller | None:
    """The key that opened this session, while both are good."""
    row = connection.execute(_BY_SESSION, {"digest": _digest(token)}).first()
    return None if row is None else Caller(*row)


def close_session(connection: Connection, token: str) -> None:
    connection.execute(delete(sessions).where(sessions.c.digest == _digest(token)))


def _key_in_data_folder(connection: Connection, settings: Settings) -> str:
    path = settings.data_dir / KEY_FILE
    if path.exists() and (key := path.read_text().strip()):
        _register(connection, key, "first")
        if connection.scalar(_ACTIVE.limit(1)):
            return key
    key = _new_secret()
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.touch(mode=0o600)
    path.write_text(key + "\n")
    _register(connection, key, "first")
    return key


def _register(connection: Connection, key: str, name: str) -> None:
    if not connection.scalar(select(keys.c.id).where(keys.c.digest == _digest(key))):
        resources.add(connection, keys, name=name, role="admin", digest=_digest(key), from_settings=True)


def _new_secret() -> str:
    return "cmdp_" + secrets.token_urlsafe(32)


def _digest(secret: str) -> str:
    """A secret of 256 random bits needs no slow hash."""
    return hashlib.sha256(secret.encode()).hexdigest()
