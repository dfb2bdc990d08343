"""Tall blocks on a Dask cluster. Nothing else in the package imports Dask."""
