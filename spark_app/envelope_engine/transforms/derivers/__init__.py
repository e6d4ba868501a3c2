"""Derivers: rows made from other steps."""
