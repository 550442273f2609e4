"""Job histories in several formats, read into one kind of job."""
