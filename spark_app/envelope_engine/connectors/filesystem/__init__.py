"""Files in a folder: CSV, JSON, Parquet, ORC, Avro and text."""
