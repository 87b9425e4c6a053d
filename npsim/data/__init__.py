"""Users' files, benchmarks and splits."""
