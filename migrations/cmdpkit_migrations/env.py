"""Alembic's entry point. The caller supplies a connection, with its transaction and lock."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
