"""Deciding on, wording and sending mail. Imports no pyspark, so the operator and local runs share it."""
