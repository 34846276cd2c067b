"""The roll of live workers, which readiness and the metrics read."""

from sqlalchemy import Connection, delete, insert, select, update

from cmdpkit_app.store.sql.database import Now
from cmdpkit_app.store.sql.schema import workers


def announce(connection: Connection, name: str, *, slots: int, warm: bool, lease: float) -> None:
    status = {"slots": slots, "warm": warm, "expires_at": Now() + lease}
    if not connection.execute(update(workers).where(workers.c.id == name).values(status)).rowcount:
        connection.execute(delete(workers).where(workers.c.expires_at < Now()))
        connection.execute(insert(workers).values(id=name, **status))


def has_warm_worker(connection: Connection, name_prefix: str) -> bool:
    named = workers.c.id.startswith(name_prefix, autoescape=True)
    query = select(workers.c.id).where(named, workers.c.warm, workers.c.expires_at > Now())
    return connection.scalar(query) is not None
