"""Schema registries: their client, and resolving a writer's schema against the reader's."""
