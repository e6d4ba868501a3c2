"""User-defined SQL functions."""
