"""The Python API. The package itself exports its public names."""
