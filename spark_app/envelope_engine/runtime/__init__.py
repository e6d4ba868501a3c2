"""Sessions for Spark and the native runtime, and the choice between them. Only this package knows which runs."""
