"""Sources of events: decoding, files and followed files."""
