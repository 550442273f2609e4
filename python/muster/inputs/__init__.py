"""Reads the files that people bring, within `limits`, and says exactly where one is wrong."""


class InputError(Exception):
    """A user's file cannot be read. The message names the place and the way out."""
