"""Event batches in a form that tests can compare."""

import math


def listed(*batches):
    """Each event as (source, target, op, weight, time or None)."""
    return [
        (source, target, op, weight, None if math.isnan(time) else time)
        for batch in batches
        for source, target, op, weight, time in zip(
            batch.source.to_pylist(),
            batch.target.to_pylist(),
            batch.op.tolist(),
            batch.weight.tolist(),
            batch.time.tolist(),
            strict=True,
        )
    ]
