"""Speed, memory and long statistical checks. `python -m benchmarks [NAME ...]` runs them."""
