"""The manual against the code: the README's examples run, the settings table is whole, and links lead somewhere."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from hoped.settings import Settings, load_settings, setting_names
from tests.support.broker import free_port, unique_name
from tests.support.daemon import HOPED
from tests.support.needs import data_file
from tests.support.waiting import wait_for

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(heading, language, page="README.md"):
    section = (ROOT / page).read_text().split(f"# {heading}\n")[1].split("\n## ")[0]
    return re.findall(rf"```{language}\n(.*?)```", section, re.DOTALL)


def shell(script, folder):
    path = f"{Path(HOPED).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": folder, "env": os.environ | {"PATH": path}, "text": True, "start_new_session": True}
    return subprocess.Popen(["bash", "-euc", script], stdout=subprocess.PIPE, **options)


def output_of(process):
    output = process.communicate()[0]
    assert process.returncode == 0
    return output


def test_the_file_example(tmp_path):
    output_of(shell(examples("Embed a file", "sh")[0], tmp_path))
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert (summary["nodes"], summary["edges"]) == (3, 4)


def test_the_python_example():
    names = {}
    exec(examples("In Python", "python")[0], names)
    assert names["later"].converged and names["later"].steps < names["first"].steps


def test_the_kafka_example(tmp_path, broker):
    (tmp_path / "sx-mathoverflow.txt.gz").symlink_to(data_file("sx-mathoverflow.txt.gz"))
    address, name = f"127.0.0.1:{free_port()}", unique_name()

    def local(text):
        text = text.replace("kafka://127.0.0.1:9092/", broker.url(name)).replace("127.0.0.1:8080", address)
        return text.replace("hoped run", f"HOPED_LISTEN={address} hoped run")

    run, send, ask = map(local, examples("Follow a Kafka topic", "sh"))
    daemon = shell(run, tmp_path)
    try:
        output_of(shell(send, tmp_path))
        wait_for(lambda: '"edges":239978,"pending_events":0' in shell(ask, tmp_path).communicate()[0])
        subscriber = local(examples("Follow a Kafka topic", "python")[0])
        assert "[('" in subprocess.check_output([sys.executable, "-c", subscriber], text=True)
    finally:
        os.killpg(daemon.pid, signal.SIGKILL)
        daemon.communicate()


def test_the_example_of_users_and_items(tmp_path, broker, registry):
    address, name = f"127.0.0.1:{free_port()}", unique_name()

    def local(language):
        for text in examples("An example", language, "docs/inputs.md"):
            text = text.replace("127.0.0.1:9092", broker.address).replace("http://127.0.0.1:8081", registry.url)
            text = re.sub(r'\b(views|purchases)"', rf'{name}\1"', text).replace("127.0.0.1:8080", address)
            yield text.replace("hoped run", f"HOPED_LISTEN={address} hoped run")

    (tmp_path / "hoped.toml").write_text(*local("toml"))
    subprocess.run([sys.executable, "-c", "import random; random.seed(0)\n" + next(local("python"))], check=True)
    run, ask = local("sh")
    daemon = shell(run, tmp_path)
    try:
        answer = wait_for(lambda: '"vectors"' in (text := shell(ask, tmp_path).communicate()[0]) and text)
        assert len(re.findall(r'"item:\d*7"', answer)) == 5
    finally:
        os.killpg(daemon.pid, signal.SIGKILL)
        daemon.communicate()


def test_the_settings_page_has_every_setting_with_its_default(tmp_path):
    documented = {}
    for names, default in re.findall(r"^\| (`.*?`) \|(.*?)\|", (ROOT / "docs/settings.md").read_text(), re.MULTILINE):
        documented |= dict.fromkeys(re.findall("`(.*?)`", names), default.strip())
    assert sorted(documented) == sorted(setting_names())
    given = {}
    for name, default in documented.items():
        table, _, key = name.rpartition(".")
        if default.startswith("`"):
            (given.setdefault(table, {}) if table else given)[key] = default.strip("`")
        elif not default:
            assert not getattr(getattr(Settings(), table) if table else Settings(), key)
    assert load_settings(**given).model_dump() == Settings().model_dump()
    (sample := tmp_path / "hoped.toml").write_text(examples("Settings", "toml", "docs/settings.md")[0])
    assert load_settings(sample).fields.source == "follower.id"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files_and_headings(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}, link
