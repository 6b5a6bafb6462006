"""Core count, worker processes, progress reporting and cancellation."""
