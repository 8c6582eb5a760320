"""Benchmarks that drive servers through HTTP. docs/benchmarks.md has the method."""
