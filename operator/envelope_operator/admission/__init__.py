"""Deciding whether a resource is valid."""
