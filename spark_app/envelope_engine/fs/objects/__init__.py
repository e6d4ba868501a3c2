"""Object storage: one `Location` over the few requests that S3, Google Cloud Storage and Azure all take."""
