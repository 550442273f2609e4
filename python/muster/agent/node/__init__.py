"""The agent's work on the node's own files. It goes on while the API server is away."""
