"""`--algorithm isac` and `is`: the paper's plain gradient steps."""
