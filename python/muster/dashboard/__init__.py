"""`muster dashboard`: a page on loopback that shows the engine's overview. It changes nothing."""
