"""Each way of installing hoped gives a command that works outside the checkout.

The image's clean virtual environment serves all three, so the dependencies are fetched and the kernels compiled once.
"""

import json
import tomllib
import zipfile
from importlib.metadata import version

import pyarrow.parquet
import pytest
from packaging.requirements import Requirement

from tests.deploy.cluster import PROJECT
from tests.deploy.image import built_image
from tests.deploy.processes import run, tool

pytestmark = pytest.mark.timeout(900)


def pip(*arguments):
    run(built_image().path("/opt/hoped/venv/bin/pip"), *arguments, umask=0o022)


def install_in_place_of_hoped(requirement):
    pip("uninstall", "--yes", "hoped")
    assert not built_image().path("/opt/hoped/venv/bin/hoped").exists()
    pip("install", "--no-cache-dir", requirement)


def embed_and_demo():
    image = built_image()
    work = image.volume(image.user[1])

    def hoped(*arguments):
        command, options = image.container(arguments, {}, {"/tmp": image.tmp, "/var/lib/hoped": work})
        run(*command, **options)

    (work / "edges.csv").write_text(
        "".join(f"n{node},n{node * step % 500}\n" for node in range(500) for step in (7, 11, 13))
    )
    hoped("embed", "edges.csv", "--out", "result", "--dim", "8")
    assert pyarrow.parquet.read_table(work / "result" / "nodes.parquet").num_rows == 500
    assert json.loads((work / "result" / "summary.json").read_text())["singular_values"][-1] > 0
    hoped("demo", "--duration", "5s", "--listen", "127.0.0.1:0")


def test_the_tests_run_at_the_lower_bounds():
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    for requirement in map(Requirement, project["dependencies"] + extras["aws"] + extras["dask"]):
        assert [bound.version for bound in requirement.specifier if bound.operator == ">="] == [
            version(requirement.name)
        ], requirement.name


def test_the_steps_of_the_dockerfile():
    embed_and_demo()
    assert "--nthreads" in run(built_image().path("/opt/hoped/venv/bin/dask"), "worker", "--help")
    run(built_image().path("/opt/hoped/venv/bin/python"), "-c", "import hoped.kafka.logins.aws")


def test_a_wheel(tmp_path):
    pip("wheel", "--no-deps", "--wheel-dir", tmp_path, PROJECT)
    (wheel,) = tmp_path.glob("hoped-*.whl")
    sources = {
        str(path.relative_to(top))
        for top in (PROJECT / "daemon", PROJECT / "solver")
        for path in top.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == sources
    install_in_place_of_hoped(wheel)
    embed_and_demo()


def test_a_git_url(tmp_path):
    """The repository is a new one that holds the working tree, so that edits are tested before they are committed."""
    repository = tmp_path / "hoped.git"
    git = [tool("git"), "--git-dir", repository, "--work-tree", PROJECT]
    run(tool("git"), "init", "--bare", repository)
    run(*git, "add", "--all", cwd=PROJECT)
    run(*git, "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "--no-gpg-sign", "-m", "Test")
    install_in_place_of_hoped(f"git+{repository.as_uri()}")
    embed_and_demo()
