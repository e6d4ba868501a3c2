"""Local files, object storage and HDFS behind one interface, with locks and atomic writes."""
