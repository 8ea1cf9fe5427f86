"""Checks and benchmarks that drive the edgerun command."""
