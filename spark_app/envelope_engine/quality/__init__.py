"""Metrics, checks and target files."""
