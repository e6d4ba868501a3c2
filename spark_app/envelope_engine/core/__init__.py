"""Errors, events and the run report, which every other part uses. Imports no pyspark."""
