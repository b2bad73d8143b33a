"""Getting users' files to other machines, and keeping them in the store."""
