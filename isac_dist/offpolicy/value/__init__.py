"""One value for a policy, with its interval and any reason to doubt it."""
