"""Local files, S3 and HDFS behind one interface, with locks and atomic writes."""
