"""Models with rules, as analysts write them, and how soon a tuner finds their best numbers."""
