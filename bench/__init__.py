"""Measures Muster beside its peers on a real API server. See README.md."""
