"""Publishing files into a folder, for the stores that are folders of files."""
