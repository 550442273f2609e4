"""Muster, a Kubernetes scheduler for GPU clusters.

The public interface is the `muster` command. Every module in this package is internal.
"""
