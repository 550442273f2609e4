"""Measures what a topology adds to the cost of placing one large gang, in the engine alone."""
