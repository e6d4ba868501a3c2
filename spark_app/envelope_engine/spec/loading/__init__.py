"""From manifests and Envelope's or DataQuality's files to validated pipelines."""
