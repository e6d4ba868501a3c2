"""PostgreSQL, SQLite and other databases."""
