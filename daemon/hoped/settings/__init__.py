"""What the user can set, and how it is read."""

from hoped.settings.fields import Fields
from hoped.settings.inputs import InputSettings, Kinds
from hoped.settings.kafka import KafkaSettings
from hoped.settings.loading import load_settings, parse_duration, setting_names
from hoped.settings.schema import Settings

__all__ = [
    "Fields",
    "InputSettings",
    "KafkaSettings",
    "Kinds",
    "Settings",
    "load_settings",
    "parse_duration",
    "setting_names",
]
