"""`--algorithm td`: a target policy's action values, from the episodes of other policies."""
