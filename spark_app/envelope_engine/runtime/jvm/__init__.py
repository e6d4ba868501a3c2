"""Reaching Java libraries in Spark's JVM, for the stores whose clients are Java."""
