"""Rules of the `dq` deriver."""
