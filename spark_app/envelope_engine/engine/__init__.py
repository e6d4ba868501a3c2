"""Running a pipeline: its graph, its streams, its publishing and its report."""
