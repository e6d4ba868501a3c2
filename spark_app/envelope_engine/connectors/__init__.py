"""One folder for each store. Its options, which declare what it can do, are in `spec.options.stores`."""
