"""Models: functions that play one replication, and call `decide` and `record` as they go."""
