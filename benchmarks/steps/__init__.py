"""What the step-count benchmarks share, in the product's environment and in the peers'."""
