"""What a policy would have earned, from the episodes of other policies."""
