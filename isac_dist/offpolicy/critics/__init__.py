"""Value functions fitted to a sample, which take noise out of an estimate."""
