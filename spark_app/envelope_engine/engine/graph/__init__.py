"""Scheduling of steps, loops and decisions, and the staging and publishing of outputs."""
