"""The Dockerfile's steps, carried out in a folder with no container engine.

Every absolute path is moved under that folder. Run by root, the programs run as the image's user, who owns nothing
there but what the Dockerfile or a mount gives them.
"""

import atexit
import json
import os
import re
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path

from tests.deploy.cluster import PROJECT
from tests.deploy.processes import run

AS_ROOT = os.geteuid() == 0
BASE_PYTHON = Path(sys.executable).resolve()  # run by root, it must lie within other users' reach


class Image:
    def __init__(self, root):
        self.root = root
        self.settings = {"WORKDIR": "/"}
        self.variables = {"PATH": "/usr/local/bin"}
        self.path("/usr/local/bin").mkdir(parents=True)
        self.path("/usr/local/bin/python").symlink_to(BASE_PYTHON)
        for line in (PROJECT / "Dockerfile").read_text().replace("\\\n", "").splitlines():
            if line and not line.startswith("#"):
                self._carry_out(*line.split(maxsplit=1))
        self.user = tuple(map(int, self.settings["USER"].split(":")))
        # One /tmp serves every container, so that the kernels are compiled once.
        self.tmp = self.volume(self.user[1])

    def path(self, inside):
        return self.root / inside.lstrip("/")

    def volume(self, group):
        """A new folder that `group` may write, as under a pod's `fsGroup`."""
        folder = Path(tempfile.mkdtemp(dir=self.root))
        if AS_ROOT:
            os.chown(folder, 0, group)
        folder.chmod(0o2770)
        return folder

    def container(self, arguments, variables, mounts, user=None):
        """The command and the `subprocess` options that start it. `mounts` maps inner paths to folders."""

        def outside(value):
            for inner, folder in mounts.items():
                if Path(value).is_relative_to(inner):
                    return str(folder / Path(value).relative_to(inner))
            return str(self.path(value)) if value.startswith("/") else value

        given = self.variables | {"TMPDIR": "/tmp"} | variables
        environment = {
            name: ":".join(map(outside, value.split(":"))) if value.startswith("/") else value
            for name, value in given.items()
        }
        options = {"env": environment, "cwd": outside(self.settings["WORKDIR"])}
        if AS_ROOT:
            uid, gid = user or self.user
            options |= {"user": uid, "group": gid, "extra_groups": []}
        arguments = arguments or json.loads(self.settings["CMD"])
        return [*json.loads(self.settings["ENTRYPOINT"]), *map(outside, arguments)], options

    def _carry_out(self, instruction, text):
        here = self.path(self.settings["WORKDIR"])
        match instruction:
            case "FROM" | "USER" | "EXPOSE" | "ENTRYPOINT" | "CMD":
                self.settings[instruction] = text
            case "WORKDIR":
                self.settings[instruction] = text
                self.path(text).mkdir(parents=True, exist_ok=True)
            case "ENV":
                self.variables |= dict(
                    pair.split("=") for pair in text.replace("$PATH", self.variables["PATH"]).split()
                )
            case "COPY":
                *sources, target = text.split()
                for source in sources:
                    assert f"!{source}" in (PROJECT / ".dockerignore").read_text().split()
                    if (PROJECT / source).is_dir():
                        shutil.copytree(PROJECT / source, here / target, ignore=shutil.ignore_patterns("__pycache__"))
                    else:
                        shutil.copy(PROJECT / source, here / target)
            case "RUN":
                script = re.sub(r"(?<!\S)/", f"{self.root}/", text if AS_ROOT else re.sub(r"-[og] \d+", "", text))
                search_path = f"{self.path('/usr/local/bin')}:{os.environ['PATH']}"
                run("sh", "-c", script, cwd=here, env=os.environ | {"PATH": search_path}, umask=0o022)
            case _:
                raise NotImplementedError(instruction)


@cache
def built_image():
    """One image for all tests. It lies outside pytest's folders, which only their owner may enter."""
    root = Path(tempfile.mkdtemp(prefix="hoped-image-"))
    atexit.register(shutil.rmtree, root)
    root.chmod(0o755)
    return Image(root)
