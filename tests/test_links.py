"""Every relative link in the Markdown leads to a file, and to a heading if it names one."""

import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote

ROOT = Path(__file__).parents[1]
FOLDERS = ("docs", "examples", "experiments", "harness_search", "harnesses", "scripts", "tasks")
FENCE = re.compile(r"(?ms)^ *(`{3,}).*?^ *\1")
LINK = re.compile(r"""(?m)(?:\]\(|^\[[^\]]+\]: +|\b(?:href|src)=")([^\s)"]+)""")


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them."""
    seen = Counter()
    for heading in re.findall(r"(?m)^#+ (.*)", prose(page)):
        anchor = re.sub(r"\]\(.*?\)|[^\w -]", "", heading.strip().lower()).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def broken_links(page):
    for link in LINK.findall(re.sub(r"`[^`\n]*`", "", prose(page))):
        if re.match(r"[a-z]+:", link):
            continue
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


def test_links_resolve():
    pages = [*ROOT.glob("*.md"), ROOT / "runs/README.md"]
    pages += [page for folder in FOLDERS for page in (ROOT / folder).rglob("*.md")]
    ours = [page for page in pages if "site-packages" not in page.parts]
    assert len(ours) > 40
    assert [(str(p.relative_to(ROOT)), link) for p in ours for link in broken_links(p)] == []


def test_a_broken_link_is_found(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# It's `--on`\n[a](#its---on) [b](a.md#off) ![c](c.png) `x[0](y)`\n")
    assert list(broken_links(page)) == ["a.md#off", "c.png"]
