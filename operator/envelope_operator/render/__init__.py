"""From a pipeline to the objects of one attempt at a run. Pure."""
