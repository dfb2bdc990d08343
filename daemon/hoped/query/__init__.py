"""Questions about nodes, shared by the HTTP API and the Subscriber. Nothing here imports numba."""
