"""The SQL store, the only truth about a run. Its guarantees, the same on SQLite and PostgreSQL:

- A write is one durable transaction. It first checks, under a lock on the run's row, that its lease is
  still the run's newest, so a former owner can change nothing.
- An episode is stored once, whole, however often and in whatever chunks it is offered.
- An update's history row, the learner's state and the plan of the next batch are committed together.
- Every write can be repeated without harm, and is repeated after a passing fault.
- Rows hold numbers, text, JSON, Arrow and .npy data. Nothing is pickled, and no password is kept.
"""
