"""Schemas: columns and their types."""
