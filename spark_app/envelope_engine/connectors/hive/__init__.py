"""Tables of a Hive metastore."""
