"""Running files on this machine, for the command line and the Python API."""
