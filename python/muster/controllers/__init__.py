"""The loops that make a running Muster: leading, scheduling and following the settings."""
