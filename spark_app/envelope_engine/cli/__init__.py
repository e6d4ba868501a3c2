"""The `envelope` command."""
