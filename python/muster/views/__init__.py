"""Answers as lines for a terminal. Each `render` yields lines, and `screen.show` prints them."""
