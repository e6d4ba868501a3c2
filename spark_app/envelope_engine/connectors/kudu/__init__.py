"""Kudu tables."""
