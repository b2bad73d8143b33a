"""What users can set. Each option is defined once, in `keywords`, for Python, the CLI and TOML."""
