"""The register of live workers, which readiness and the metrics read."""

from sqlalchemy import Connection, delete, func, insert, select, update

from cmdpkit_app.store.sql.database import Now
from cmdpkit_app.store.sql.schema import workers


def announce(connection: Connection, name: str, *, slots: int, warm: bool, lease: float) -> None:
    status = {"slots": slots, "warm": warm, "expires_at": Now() + lease}
    if not connection.execute(update(workers).where(workers.c.id == name).values(status)).rowcount:
        connection.execute(delete(workers).where(workers.c.expires_at < Now()))
        connection.execute(insert(workers).values(id=name, **status))


def ready_slots(connection: Connection, name_prefix: str = "") -> int:
    """How many jobs can run at once, on workers that are alive and have compiled their kernels."""
    named = workers.c.id.startswith(name_prefix, autoescape=True)
    slots = select(func.sum(workers.c.slots)).where(named, workers.c.warm, workers.c.expires_at > Now())
    return connection.scalar(slots) or 0
