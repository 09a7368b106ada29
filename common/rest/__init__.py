"""What the REST services of the node and the engine share: the server, authentication, limits and errors."""
