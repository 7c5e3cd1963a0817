"""The one driver: concurrency, the journal and resuming."""
