"""Running the step graph for each micro-batch, on Spark Structured Streaming."""
