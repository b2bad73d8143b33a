"""What Alembic runs for every command."""

from alembic import context

from isac_dist.storage.store.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
