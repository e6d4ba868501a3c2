"""The operator's own data: kinds and names of objects, settings and status."""
