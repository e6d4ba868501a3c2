"""The driver's log."""
