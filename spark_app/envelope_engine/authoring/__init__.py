"""Tools for writing a pipeline. None of them writes to its outputs."""
