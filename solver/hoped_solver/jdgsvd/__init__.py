"""The Jacobi-Davidson iteration for the generalised SVD. `iteration` has the method."""
