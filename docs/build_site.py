"""Builds the manual as a searchable site, with Zensical: python docs/build_site.py [FOLDER]

The pages are copied in the layout of the repository, so the same relative links work in both. A broken link fails the build.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PUBLISHED = ("*.md", "docs/*.md", "docs/*.css", "docs/*.png", "docs/*.svg", "examples/*.py", "examples/*/README.md")
INLINE_CODE = re.compile(r"`[^`\n]+`")


def unescape_bars(markdown: str) -> str:
    """In a table, GitHub needs a backslash before a bar, even in code. Zensical would show that backslash."""
    return INLINE_CODE.sub(lambda code: code[0].replace("\\|", "|"), markdown)


def copy_pages(destination: Path) -> None:
    shutil.rmtree(destination, ignore_errors=True)
    for pattern in PUBLISHED:
        for source in ROOT.glob(pattern):
            copy = destination / source.relative_to(ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            if source.suffix == ".md":
                copy.write_text(unescape_bars(source.read_text("utf-8")), "utf-8")
            else:
                shutil.copy(source, copy)


def build(folder: Path) -> int:
    """Build the site in `folder/site`, and return Zensical's exit code."""
    copy_pages(folder / "site-pages")
    shutil.copy(ROOT / "docs" / "site.yml", folder / "mkdocs.yml")
    return subprocess.run([sys.executable, "-m", "zensical", "build", "--clean", "--strict"], cwd=folder).returncode


if __name__ == "__main__":
    sys.exit(build(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "build"))
