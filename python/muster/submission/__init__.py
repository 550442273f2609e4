"""Makes and deletes jobs with the user's own rights. Errors are those of `muster.answers`."""
