"""Apache Spark on the JVM. Its results define what is right."""
