"""The one client for every call to a model: its cache, budget, prices and retries."""
