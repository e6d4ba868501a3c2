"""The typed specification of a pipeline, a target and a test case."""
