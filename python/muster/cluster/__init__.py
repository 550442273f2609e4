"""Talking to the API server: credentials, requests, watches, the lease and paced sending."""
