"""Measures one large reclaim, in the engine alone and on a real API server."""
