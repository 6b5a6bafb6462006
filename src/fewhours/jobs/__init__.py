"""The app's long-running jobs: one subprocess each, with progress, cancellation and resumption."""
