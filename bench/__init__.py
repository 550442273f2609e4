"""Measures how fast Muster binds and reclaims. See README.md."""
