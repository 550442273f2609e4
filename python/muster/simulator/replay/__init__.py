"""Replays a trace through time: a scenario is prepared, then played, then measured."""
