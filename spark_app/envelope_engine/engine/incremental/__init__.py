"""Incremental inputs: each run takes what is new, and a cursor moves only with a publish."""
