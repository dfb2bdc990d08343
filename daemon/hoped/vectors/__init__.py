"""Tables of vectors, and how far vectors have moved. Nothing here imports numba."""
