"""The simulator and learner, the loop that drives them, and their placement in one process or on Ray."""
