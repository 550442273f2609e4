import subprocess

import pytest
from manual import PAGES, ROOT, anchors, links, name_of


def target_of(page, link):
    path, _, anchor = link.partition("#")
    return (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_leads_to_a_file_and_its_heading(page):
    def is_sound(link):
        file, anchor = target_of(page, link)
        return file.exists() and (not anchor or anchor in anchors(file))

    assert [link for link in links(page) if not is_sound(link)] == []


def test_every_page_is_at_most_two_links_from_the_readme():
    reached = {ROOT / "README.md"}
    for _ in range(2):
        reached |= {target_of(it, link)[0] for it in reached & set(PAGES) for link in links(it)}
    assert [name_of(page) for page in PAGES if page not in reached] == []


def test_the_pages_that_the_source_names_exist():
    folders = ["bench", "charts", "examples", "python", "rust", "tests"]
    command = ["grep", "-rIohE", "--exclude=*.md", r"\bdocs/[-a-z/]+\.md", *folders]
    found = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    named = set(found.stdout.split())
    assert [page for page in sorted(named) if not (ROOT / page).exists()] == []
