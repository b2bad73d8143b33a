"""The papers' experiments: a module for each figure, which `isac reproduce` runs."""
