"""How fast suspended Jobs are admitted on a real API server, beside Kueue and a bare client."""
