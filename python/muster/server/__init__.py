"""What Muster serves over HTTP. None of it is authenticated, so none of it names a pod or a job."""
