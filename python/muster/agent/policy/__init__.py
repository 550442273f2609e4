"""What the agent decides. Figures and the time go in, so a simulator can drive the same code."""
