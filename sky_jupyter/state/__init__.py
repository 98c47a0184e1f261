"""What the broker remembers: SQLAlchemy models, their migrations and the event log."""
