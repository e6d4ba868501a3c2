"""The typed specification: reading, layering and validating what users write. Imports no pyspark."""
