"""Profiles change new pods, so that a namespace's work is batch work with no edit of a manifest.

`profile` is the one form that Muster's settings and Koordinator's objects are read into, `catalog`
keeps those in force, `apply` changes a pod by them, and `batch` rewrites its resources.
"""
