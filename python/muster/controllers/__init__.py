"""The loops that make a running Muster: leading, scheduling, the settings and the certificate."""
