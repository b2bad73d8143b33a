"""Programs that run a peer, each in an environment of its own."""
