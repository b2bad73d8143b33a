"""From a critic to better policies: by listing the actions if they are few, and otherwise by a search."""
