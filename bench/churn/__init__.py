"""Whether memory stays flat while everything in the cluster comes and goes."""
