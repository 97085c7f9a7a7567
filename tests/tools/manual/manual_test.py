"""Checks the links, commands and length of the manual. It runs nothing but --help, and makes no network request."""
import functools
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Iterator
from urllib.parse import unquote, urlsplit

from pages import Code, Page, read_pages

ROOT = Path(__file__).resolve().parents[3]
MOST_WORDS = 9000
FLAG = re.compile(r"(?<![\w-])--?[a-zA-Z][\w-]*")
# Neither a path, a package nor a longer name. The words end where the shell would end the command.
CALL = re.compile(r"(?<![\w./@-])(?:\S*/(?:bin|tools)/)?spark-net(?= |$)([^|&;)<>#]*)")
# The manual names these flags without their program. Any other such flag must be one of spark-net's.
FLAGS_OF_OTHERS = {
    "apt-get": "--reinstall",
    "docker": "--device --gpus --ipc --mount --network --privileged --ulimit",
    "launch-cluster.sh": "--config",
    "mpirun": "--bind-to",
    "scripts/package": "--output",
    "sglang": "--node-rank",
}


def help_of(*words: str) -> str:
    return subprocess.run([os.environ["SPARK_NET_COMMAND"], *words, "--help"], check=True, stdout=subprocess.PIPE,
                          text=True, timeout=60).stdout


@functools.cache
def flags_by_command() -> dict[str, set[str]]:
    """The flags that each command's --help lists. The key "" has those that may come before a command."""
    def flags_in(text: str) -> set[str]:
        return {flag for names in re.findall(r"^  (-\S+)", text, re.MULTILINE) for flag in FLAG.findall(names)}

    overview = help_of()
    listing = overview.partition("\nCommands:\n")[2].partition("\n\n")[0]
    names = re.findall(r"^  ([a-z][a-z-]*) ", listing, re.MULTILINE)
    return {"": flags_in(overview), **{name: flags_in(help_of(name)) for name in names}}


def broken_links(root: Path, page: Page) -> Iterator[str]:
    for link in page.links:
        parts = urlsplit(link)
        if parts.scheme:
            if parts.scheme != "https" or "." not in parts.netloc:
                yield f"{link} is not an https address"
            continue
        target = (page.path.parent / unquote(parts.path)).resolve() if parts.path else page.path
        if not link or not target.exists() or not target.is_relative_to(root):
            yield f"the link ({link}) leads to no file of the project"
        elif parts.fragment:
            shown = target / "README.md" if target.is_dir() else target
            if not (shown.suffix == ".md" and shown.exists() and unquote(parts.fragment) in Page(shown).anchors):
                yield f"the link ({link}) leads to no heading"


def wrong_in_call(words: str) -> Iterator[str]:
    """`words` follow spark-net. They may also be a placeholder, or the time at the start of a warning."""
    known = flags_by_command()
    command = next((word for word in words.split() if not word.startswith("-")), "")
    if command and not re.fullmatch(r"[a-z][a-z-]*", command):
        return
    if command not in known:
        yield f"spark-net has no command {command}"
        return
    # A quoted value, such as that of --ssh, may hold flags of another program.
    for flag in FLAG.findall(re.sub(r"""'[^']*'|"[^"]*["]""", "", words)):
        if flag not in known[command]:
            yield f"{f'spark-net {command}'.strip()} has no flag {flag}"


def wrong_in_span(code: Code) -> Iterator[str]:
    """A span may leave out the program, as in `tune --save`, or the command too, as in `--save`."""
    known = flags_by_command()
    first = code.text.partition(" ")[0]
    if first and first in known:
        yield from wrong_in_call(code.text)
    elif first.startswith("--") and first not in " ".join(FLAGS_OF_OTHERS.values()).split():
        if code.heading and code.heading in known:
            yield from wrong_in_call(f"{code.heading} {code.text}")
        else:
            for flag in FLAG.findall(code.text):
                if flag.startswith("--") and not any(flag in flags for flags in known.values()):
                    yield f"spark-net has no flag {flag}; if another program has it, add it to FLAGS_OF_OTHERS"


def wrong_commands(root: Path, page: Page) -> Iterator[str]:
    # Elsewhere, a flag that stands alone belongs to the script that its page describes.
    is_manual = page.path == root / "README.md" or page.path.is_relative_to(root / "docs")
    for code in page.code:
        for words in CALL.findall(code.text):
            yield from wrong_in_call(words)
        if is_manual and code.is_span:
            yield from wrong_in_span(code)


def faults_in(root: Path) -> list[str]:
    faults, words = [], 0
    for page in read_pages(root):
        for fault in *broken_links(root, page), *wrong_commands(root, page):
            faults.append(f"{page.path.relative_to(root)}: {fault}")
        if page.path == root / "README.md" or page.path.parent == root / "docs":
            words += len(page.text.split())
    if words > MOST_WORDS:
        faults.append(f"README.md and docs/*.md have {words} words, and may have {MOST_WORDS}")
    return faults


class Manual(unittest.TestCase):
    def test_has_no_fault(self) -> None:
        if faults := faults_in(ROOT):
            self.fail("\n" + "\n".join(faults))

    def test_every_kind_of_page_is_read(self) -> None:
        self.assertLessEqual({"README.md", "docs/command.md", "docs/dev/rigs.md", "examples/vllm/README.md",
                              "tests/lab/README.md", ".github/ISSUE_TEMPLATE/hardware-report.md"},
                             {str(page.path.relative_to(ROOT)) for page in read_pages(ROOT)})

    def test_the_page_on_the_command_has_every_command_and_flag(self) -> None:
        code = "\n".join(each.text for each in Page(ROOT / "docs/command.md").code)
        for command, flags in flags_by_command().items():
            self.assertIn(f"spark-net {command}", code)
            self.assertEqual(flags - set(FLAG.findall(code)) - {"-h"}, set(), command)


class Checks(unittest.TestCase):
    """Each check must fail on a page that is wrong."""

    def faults(self, readme: str) -> list[str]:
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder).resolve()
            (root / "docs/dev").mkdir(parents=True)
            (root / "docs/a.md").write_text("# A\n\n## What's `--undo`?\n\n## A\n\n```\n# comment\n```\n")
            (root / "docs/dev/long.md").write_text("word " * MOST_WORDS)
            (root / "README.md").write_text(readme)
            return [fault.removeprefix("README.md: ") for fault in faults_in(root)]

    def test_a_sound_page_passes(self) -> None:
        self.assertEqual(self.faults(
            "# Top\n\n[a](docs/a.md#whats---undo) [b](docs/a.md#a-1) [c](#top) [d](docs) [e](https://example.org)\n"
            "`[f](no-link)` `tune --save` `--count 1` `--gpus all` `spark-net --version`\n\n"
            "    docker run $(spark-net docker-args --collnet) --rm IMAGE  # [g](no-link)\n"
            "    spark-net doctor spark-b --ssh 'ssh -p 2222' | grep -v fine\n"
            "    git clone URL spark-net && cd spark-net\n"), [])

    def test_a_broken_link(self) -> None:
        for text in "[a\nb](docs/b.md)", "![a](docs/b.md)", "[`a`](docs/b.md#a)", "[a]: docs/b.md", "[a](..)", "[a]()":
            [fault] = self.faults(text)
            self.assertIn("leads to no file", fault)
        self.assertEqual(self.faults("[a](htps://example.org)"), ["htps://example.org is not an https address"])

    def test_a_broken_anchor(self) -> None:
        for link in "docs/a.md#b", "docs/a.md#a-2", "docs/a.md#comment", "docs#a", "#a":
            self.assertEqual(self.faults(f"[a]({link})"), [f"the link ({link}) leads to no heading"])

    def test_an_unknown_command(self) -> None:
        for text in ("`spark-net mend`", "`spark-net\nmend`", "    $ ssh spark-b spark-net --json mend",
                     "```sh\necho $(/usr/bin/spark-net mend)\n```"):
            self.assertEqual(self.faults(text), ["spark-net has no command mend"])

    def test_an_unknown_flag(self) -> None:
        for text in ("`spark-net top --save`", "`top --save`", "## top\n\n| `--save` | Saves |",
                     "    spark-net top spark-b \\\n      --count 1 --save"):
            self.assertEqual(self.faults(text), ["spark-net top has no flag --save"])
        self.assertEqual(self.faults("`spark-net --save`"), ["spark-net has no flag --save"])
        [fault] = self.faults("`--mend`")
        self.assertIn("spark-net has no flag --mend", fault)

    def test_too_many_words(self) -> None:
        room = MOST_WORDS - 11  # those of docs/a.md
        self.assertEqual(self.faults("word " * room), [])
        self.assertEqual(self.faults("word " * (room + 1)),
                         ["README.md and docs/*.md have 9001 words, and may have 9000"])


if __name__ == "__main__":
    unittest.main()
