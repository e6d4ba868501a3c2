"""Planners: how a step's rows change an output."""
