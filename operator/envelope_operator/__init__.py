"""The Kubernetes operator: it turns EnvelopePipelines into runs, and runs into status, Events and mail."""
