"""Outputs: where rows go."""
