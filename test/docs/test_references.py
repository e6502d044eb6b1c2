"""What the manual points at exists."""

import functools
import re
from urllib.parse import unquote, urlsplit

import pytest
from markdown_pages import PAGES, PROJECT, anchors, code_spans, links

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda it: str(it.relative_to(PROJECT)))


def resolves(page, link):
    url = urlsplit(link)
    if url.scheme:
        return True
    target = page.parent / unquote(url.path) if url.path else page
    if not target.exists():
        return False
    return not url.fragment or (target.suffix == ".md" and unquote(url.fragment) in anchors(target))


@each_page
def test_links_resolve(page):
    assert [it for it in links(page) if not resolves(page, it)] == []


def is_generated(name):
    return name.startswith(("build", "dist", ".venv", ".git", ".cache")) or name.endswith("_cache")


@functools.cache
def source_paths():
    """Every file and folder outside the generated ones, as "/passes/pipeline.cc"."""
    tops = [it for it in PROJECT.iterdir() if not is_generated(it.name)]
    paths = [*tops, *(it for top in tops for it in top.rglob("*"))]
    return [f"/{it.relative_to(PROJECT)}" for it in paths]


def expand(span):
    """`ir/{a,b}.h` stands for two paths."""
    if choice := re.search(r"\{([^{}]*,[^{}]*)\}", span):
        before, after = span[: choice.start()], span[choice.end() :]
        return [path for it in choice[1].split(",") for path in expand(before + it + after)]
    return [span]


def is_source_path(text):
    """Whether it reads as a folder, or as a file in a folder. Capitals mark a placeholder."""
    has_form = re.fullmatch(r"(\w[\w.-]*/)+([\w.-]+\.[a-z]\w*)?", text)
    return has_form and not is_generated(text) and not re.search(r"\b[A-Z]{3,}(\b|_)", text)


def exists(path):
    """A page may leave out the leading folders, and headers are included from `ferry/`."""
    ending = "/" + path.removeprefix("ferry/").rstrip("/")
    return any(it.endswith(ending) for it in source_paths())


@each_page
def test_paths_exist(page):
    paths = [path for span in code_spans(page) for word in span.split() for path in expand(word)]
    assert [it for it in paths if is_source_path(it) and not exists(it)] == []


@each_page
def test_dev_commands_exist(page):
    known = re.findall(r"^run_(\w+)\(\)", (PROJECT / "dev").read_text(), re.MULTILINE)
    assert set(re.findall(r"\./dev ([a-z]+)", page.read_text())) <= {*known, "help"}


def test_the_readme_lists_every_page():
    readme, *others = PAGES
    linked = {PROJECT / urlsplit(it).path for it in links(readme)}
    assert [it.name for it in others if it not in linked] == []
