"""Reconciling EnvelopeRuns. Their pipelines start the runs."""
