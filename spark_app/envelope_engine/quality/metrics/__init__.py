"""Computing the metrics that `spec.model.metric_kinds` declares."""
