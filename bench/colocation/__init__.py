"""What colocation adds to CPU use, and what that risks, on a synthetic load in the simulator."""
