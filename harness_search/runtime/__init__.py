"""Runs a harness on a case. The only importer of the OpenHands SDK."""
