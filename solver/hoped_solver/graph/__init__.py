"""The caller's graph: its checked matrix, its spectral bounds and its undirected view."""
