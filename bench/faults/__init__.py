"""Faults on a real API server under steady load, judged from the outside."""
