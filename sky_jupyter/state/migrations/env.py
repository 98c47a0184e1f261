"""Run by Alembic, on the connection that `schema.upgrade` gives it."""

from alembic import context

from sky_jupyter.state.models import Base

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Base.metadata,
    render_as_batch=True,
    transactional_ddl=True,
)
with context.begin_transaction():
    context.run_migrations()
