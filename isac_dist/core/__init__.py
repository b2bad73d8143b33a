"""What every layer builds on: arrays, spaces, episodes, random streams, errors and users' files."""
