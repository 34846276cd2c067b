"""Bringing a database up to this version's tables."""

from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from cmdpkit.errors import ServiceError
from cmdpkit_app.store.sql.database import Database


def migrate(database: Database) -> None:
    """All or nothing. Of several processes that start together, one migrates while the others wait."""
    database.set_up_file()
    database.with_reserve(_upgrade, database)


def _upgrade(database: Database) -> None:
    with database.write_alone() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "cmdpkit_migrations:")
        try:
            command.upgrade(config, "head")
        except CommandError as error:
            raise ServiceError(f"the database needs a later version of cmdpkit: {error}") from None
