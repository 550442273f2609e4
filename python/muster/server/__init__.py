"""What Muster serves over HTTP. None of it is authenticated, so it reveals no pod or job."""
