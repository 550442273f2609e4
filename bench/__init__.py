"""Measures Muster, and compares it with kube-scheduler. See README.md."""
