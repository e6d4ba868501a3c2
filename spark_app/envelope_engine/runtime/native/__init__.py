"""The native runtime: typed rules turn queries and DataFrame calls into SQL for DuckDB, which runs in this process."""
