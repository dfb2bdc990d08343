"""The result of a solve."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from hoped_solver.arrays import Array, Floats, divide, norms
from hoped_solver.embedding.alignment import nearest_rotation
from hoped_solver.errors import InputError
from hoped_solver.proximity.base import Proximity

ARRAYS = ("source", "target", "singular_values", "rotation", "guards")
SCALARS = ("converged", "residual", "steps", "status")


@dataclass(frozen=True, eq=False)
class Embedding:
    """Vectors with source @ target.T ≈ S, as nearly as `dim` columns allow. The arrays are read-only.

    With the top triplets S ≈ U Σ Vᵀ, `source` is U √Σ `rotation` and `target` is V √Σ `rotation`.
    `BalancedKatz` puts `gains` in the place of Σ, and scales the rows.
    """

    source: Array = field(repr=False)
    target: Array = field(repr=False)
    singular_values: Array = field(repr=False)
    converged: bool
    residual: float
    """The largest ‖S v − σu‖/σ. If `converged`, it is an upper bound, and within the tolerance."""
    steps: int
    status: str
    """"converged", "stalled" (rounding stands in the way: raise `tol`), "step limit" (solve again from this one) or
    "unproven" (the residuals are within `tol`, but a larger direction could not be ruled out: raise `tol`)."""
    proximity: Proximity
    beta: float | None
    """The β that Katz or balanced Katz used."""
    rotation: Array = field(repr=False)
    guards: Array = field(repr=False)
    """The search space beyond the wanted triplets, for the next warm start."""
    active: Array | None = field(repr=False)
    following: float = field(default=0.0, repr=False)
    """Under a tapered proximity, the first singular value that is left out."""
    totals: Floats | None = field(default=None, repr=False)
    """What the proximity keeps of each node."""
    resident: Any = field(default=None, repr=False)
    """What a cluster holds for the next warm start. It is freed with this object."""

    def __post_init__(self) -> None:
        for name in ARRAYS:
            getattr(self, name).flags.writeable = False

    @property
    def gains(self) -> Array:
        """Each direction's weight in a score: its singular value, or less under a taper."""
        return self.proximity.gains(self.singular_values, self.following)

    @cached_property
    def lengths(self) -> Floats:
        """Of the source vectors and of the target vectors, as 2 × nodes."""
        return np.stack((norms(self.source), norms(self.target)))

    def leading(self, dim: int) -> tuple[Array, Array]:
        """The source and the target that a solve for fewer dimensions would give, up to their rotation."""
        if not 1 <= dim <= len(self.singular_values):
            raise InputError(f"dim is {dim}: give a number from 1 to this embedding's {len(self.singular_values)}")
        following = float(np.append(self.singular_values, self.following)[dim])
        shares = divide(self.proximity.gains(self.singular_values[:dim], following), self.gains[:dim])
        turn = (self.rotation[:dim].T * np.sqrt(shares)).astype(np.float32)
        return self.source @ turn, self.target @ turn

    def aligned_to(self, source: Array, target: Array, rows: Array | None = None) -> Embedding:
        """A copy rotated onto the given vectors: those of `rows`, or of the first rows. Zeros have no say."""
        source, target = np.asarray(source), np.asarray(target)
        nodes, dim = self.source.shape
        if source.shape != target.shape or source.shape[1:] != (dim,) or len(source) > nodes:
            raise InputError(f"vectors to align to must be two arrays of {dim} columns and at most {nodes} rows")
        given = slice(len(source)) if rows is None else rows
        cross = self.source[given].T @ source + self.target[given].T @ target
        if not np.isfinite(cross).all():
            raise InputError("vectors to align to must be finite")
        turn = nearest_rotation(cross.astype(np.float64))
        single = turn.astype(np.float32)
        return replace(self, source=self.source @ single, target=self.target @ single, rotation=self.rotation @ turn)

    def with_rows(self, rows: Array) -> Embedding:
        """A copy with only these rows, to continue from once the rows of nodes that are gone have been dropped."""
        tall = {name: getattr(self, name) for name in ("source", "target", "guards", "active", "totals")}
        kept: dict[str, Any] = {name: array[rows] for name, array in tall.items() if array is not None}
        return replace(self, **kept, resident=None)

    def inverse_gram(self) -> Array:
        """The pseudo-inverse of rotationᵀ Σ rotation, which without scales or a taper is sourceᵀ source."""
        sigma = self.singular_values
        inverse: Array = self.rotation.T / np.where(sigma > 1e-6 * sigma[0], sigma, np.inf) @ self.rotation
        return inverse

    def to_arrays(self) -> dict[str, Array]:
        """Everything but the proximity, as plain arrays for a checkpoint."""
        arrays = {name: np.asarray(getattr(self, name)) for name in ARRAYS + SCALARS}
        optional = {"beta": self.beta, "active": self.active, "following": self.following, "totals": self.totals}
        return arrays | {name: np.asarray(value) for name, value in optional.items() if value is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], proximity: Proximity) -> Embedding:
        """The inverse of `to_arrays`."""
        if missing := [name for name in ARRAYS + SCALARS if name not in arrays]:
            raise InputError(f"the saved embedding lacks {', '.join(missing)}")
        values: dict[str, Any] = {name: np.ascontiguousarray(arrays[name]).view() for name in ARRAYS}
        nodes, dim = len(values["source"]), len(values["singular_values"])
        shapes = [(nodes, dim), (nodes, dim), (dim,), (dim, dim), (nodes, values["guards"].shape[-1])]
        for name, shape in zip(ARRAYS, shapes, strict=True):
            if values[name].shape != shape or not np.isfinite(values[name]).all():
                raise InputError(f"the saved embedding is damaged: {name} is not a finite array of shape {shape}")
        values |= {name: arrays[name].item() for name in SCALARS}
        beta = float(arrays["beta"].item()) if "beta" in arrays else None
        values |= {"following": float(arrays.get("following", 0.0)), "totals": arrays.get("totals")}
        return cls(**values, proximity=proximity, beta=beta, active=arrays.get("active"))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"resident": None}
