"""Rules that span several parts of a specification."""
