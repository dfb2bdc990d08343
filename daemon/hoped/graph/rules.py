"""The settings that shape the graph. A stored graph cannot be continued under others."""

from dataclasses import dataclass

from hoped.settings import Settings


@dataclass(frozen=True)
class GraphRules:
    undirected: bool = False
    repeats: str = "set"
    window: float | None = None
    half_life: float | None = None
    erase_margin: float = 60.0  # the one that may change, since it leaves the stored edges their meaning

    @classmethod
    def of(cls, settings: Settings) -> GraphRules:
        return cls(settings.undirected, settings.repeats, settings.window, settings.half_life, settings.erase_margin)

    @property
    def decay_rate(self) -> float:
        """Halvings a second."""
        return 1 / self.half_life if self.half_life else 0.0

    @property
    def timed(self) -> bool:
        return bool(self.window or self.half_life)
