"""Muster and its peers take turns on a real API server. `admission` builds on this too."""
