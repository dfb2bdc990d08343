"""Checkpoints as earlier formats had them."""

import json
import zipfile


def as_before_format_4(folder):
    """Rewrite the checkpoints of one input in format 3, which has a position and no list of inputs."""
    for path in folder.glob("checkpoint-*.zip"):
        with zipfile.ZipFile(path) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        manifest = json.loads(members["manifest.json"]) | {"format": 3}
        engine = manifest["content"]["engine"]
        (only,) = engine.pop("by_input")
        engine["position"] = only["position"]
        with zipfile.ZipFile(path, "w") as archive:
            for name, data in (members | {"manifest.json": json.dumps(manifest)}).items():
                archive.writestr(name, data)
