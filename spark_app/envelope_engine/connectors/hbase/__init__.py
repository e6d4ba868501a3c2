"""HBase tables."""
