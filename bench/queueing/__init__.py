"""Measures waits and allocation on real job traces, beside strict FIFO and plain skip-ahead."""
