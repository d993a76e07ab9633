"""Consistency of the manual with the code."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from pes_ros.cli.command_table import COMMANDS
from pes_ros.cli.main import parse_command
from pes_ros.control.arm.hold_reason import HoldReason
from pes_ros.messages import topics

ROOT = Path(__file__).parents[1]
PAGES = {
    path: path.read_text()
    for pattern in ("*.md", "docs/**/*.md", "benchmarks/**/*.md")
    for path in sorted(ROOT.glob(pattern))
}
for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda path: str(path.relative_to(ROOT)))


def find_row_keys(text):
    """Return the code spans in the first column of each table."""
    first_cells = re.findall(r"(?m)^\| (`.*?) \|", text)
    return set(re.findall(r"`([^`]+)`", " ".join(first_cells)))


def list_heading_anchors(text):
    headings = re.findall(r"(?m)^#+ (.*)", text)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def read_sources(*patterns):
    return "".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern))


def test_every_topic_and_service_is_documented_and_no_other():
    bag_only_topics = (
        topics.EXPERT_ACTIONS,
        topics.EXPERT_STAGE,
        topics.RECORDER_SETTINGS,
        topics.WRENCH,
    )
    expected_names = {
        value.name
        for value in vars(topics).values()
        if isinstance(value, topics.Topic) and value not in (*bag_only_topics, topics.NODE_SETTINGS)
    }
    expected_names |= {topics.ADAPT, topics.RECALIBRATE}
    expected_names |= {topics.ARM_ENABLE, topics.ARM_HOME, topics.SIM_RESET}
    expected_names |= set(topics.RECORDER_SERVICES.values())
    for topic in (topics.TARGET_POSE, topics.TWIST, topics.GRIPPER_COMMAND):
        expected_names.add(topic.with_prefix(topics.SIM_PREFIX).name)
    for node in ("camera", "encoder", "policy"):
        expected_names.add(topics.NODE_SETTINGS.with_prefix(node).name)

    def strip_prefixes(names):
        return {re.sub("^(<slot>|recorder)/", "", name) for name in names}

    documented_names = find_row_keys(PAGES[ROOT / "docs/nodes.md"])
    assert strip_prefixes(documented_names) == strip_prefixes(expected_names)


def test_every_hold_reason_is_documented_and_no_other():
    page = PAGES[ROOT / "docs/safety.md"]
    assert "`fault_timeout`" in page
    documented_codes = find_row_keys(page) - {"code"} | {"fault_timeout"}
    assert documented_codes == {reason.value for reason in HoldReason}


@for_each_page
def test_every_link_resolves(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (page.parent / file).resolve() if file else page
        assert target.exists()
        if anchor:
            assert anchor in list_heading_anchors(PAGES[target])


def test_every_page_that_the_code_names_exists():
    sources = read_sources("pes_ros/**/*.py", "benchmarks/**/*.py", "config/**/*.yaml")
    references = set(re.findall(r"(docs/[\w/-]+\.md)#?([\w-]*)", sources))
    assert references
    for file, anchor in references:
        assert anchor in ["", *list_heading_anchors(PAGES[ROOT / file])]


@for_each_page
def test_every_command_line_parses(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (training_yaml,) = re.findall(r"(?s)```yaml\n(.*?)```", PAGES[ROOT / "docs/training.md"])
    Path("training.yaml").write_text(training_yaml)
    text = PAGES[page].replace("\\\n", "").replace("$R", "--config RIG")
    assert set(re.findall(r"(?m)(?:^|`)pes ([a-z]+)", text)) <= set(COMMANDS)
    if page.parent.name != "reference":  # The commands' own examples have their own test.
        for line in re.findall(r"(?m)^pes (.*)", text):
            name, *options = shlex.split(line, comments=True)
            assert parse_command(name, options)


def test_troubleshooting_quotes_existing_messages():
    source = read_sources("pes_ros/**/*.py")
    messages = find_row_keys(PAGES[ROOT / "docs/troubleshooting.md"])
    assert messages
    assert not [message for message in messages if message not in source]


def test_tables_match_the_results_files():
    subprocess.run([sys.executable, "-m", "benchmarks.tables", "--check"], cwd=ROOT, check=True)
