"""What each command does. `hoped.cli` imports one only when it runs."""
