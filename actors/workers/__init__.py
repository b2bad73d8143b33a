"""The simulator and the learner, and what they and the driver tell each other. Only the relay needs Ray."""
