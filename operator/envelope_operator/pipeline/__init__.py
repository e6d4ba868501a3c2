"""Reconciling EnvelopePipelines."""
