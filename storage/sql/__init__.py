"""Users' queries: SQL through DuckDB, and the filters of `isac episodes`."""
