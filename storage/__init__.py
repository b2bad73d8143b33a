"""The SQL store, users' queries on it, and exchange with files. No other package imports a database."""
