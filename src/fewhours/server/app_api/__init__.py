"""The HTTP API of `fewhours app`."""
