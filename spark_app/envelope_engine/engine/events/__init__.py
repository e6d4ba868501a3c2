"""Lifecycle events, their handlers and the run report."""
