"""Talking to the API server: its client, the cache, the work queue, leadership and Events."""
