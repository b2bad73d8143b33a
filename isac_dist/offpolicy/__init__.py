"""The mathematics of judging one policy by the episodes of others, for learners and `evaluate` alike."""
