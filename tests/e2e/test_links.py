"""Every link between the manual's pages leads to a file, and to a heading if it names one."""

import re

from support import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")])


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_the_links_in_the_manual_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^):]+)\)", prose(page))]
    assert links
    assert [f"{page.name}: {link}" for page, link in links if not leads_somewhere(page, link)] == []


def test_the_source_files_that_the_manual_names_exist():
    source = r"`((?:protocol|host|sessions|gateway|kernel-shim|packaging)/[\w./-]*)`"
    paths = [(page, path) for page in PAGES for path in re.findall(source, prose(page))]
    assert paths
    assert [f"{page.name}: {path}" for page, path in paths if not (ROOT / path).exists()] == []
