"""What the solver raises."""


class InputError(ValueError):
    """The graph or a setting cannot be used. The message says what to change."""


class ClusterError(RuntimeError):
    """The Dask cluster cannot be reached, or was lost during a solve."""
