"""Reconciling DQTargets."""
