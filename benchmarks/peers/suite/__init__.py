"""Other learners on the families of benchmarks/suite."""
