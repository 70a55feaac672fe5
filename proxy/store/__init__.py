"""One schema for SQLite and PostgreSQL. Every failure to reach either is a StoreUnavailable."""
