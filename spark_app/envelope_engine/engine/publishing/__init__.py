"""Staging outputs, and publishing them once the checks have passed."""
