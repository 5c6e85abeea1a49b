import re
from pathlib import Path

import pyvalid
from pyvalid.report import references
from pyvalid.report.page import Page
from tests.subjects import study

PACKAGE = Path(pyvalid.__file__).parent


def test_every_result_has_a_methods_paragraph_whose_citations_are_listed():
    pages = [path.with_name("page.py") for path in PACKAGE.glob("*/*/result.py")]
    texts = [path.read_text() for path in pages]
    assert [path for path, text in zip(pages, texts, strict=True) if "\ndef methods(" not in text] == []
    sources = [text.partition("\ndef methods(")[2].split("\n\n\n")[0] for text in texts]
    prose = re.sub(r'"\s+f?"', "", " ".join([*sources, *(path.read_text() for path in PACKAGE.rglob("methods.py"))]))
    cited = {*re.findall(r"[A-Z]\w+ (?:et al\.|and [A-Z]\w+) \d{4}", prose)}
    assert len(cited) > 10 and {words for words in cited if not references.cited(words)} == set()


def test_the_first_screen_explains_the_terms_that_it_uses_and_no_others():
    terms = {"mean (mu)": "its own words", "theta": "noise"}
    page = Page(title="", verdict=None, headline="Contamination 1 moves mu.", advice="Recall it.", terms=terms)
    first, rest = page.glossary
    assert ([*first], [*rest]) == (["contamination", "mean (mu)"], ["theta"])


def test_a_studys_methods_claim_only_what_was_done():
    """One type of cell shows no ambient RNA, and these subjects are unpaired."""
    counts, design = study(genes=30, cells=30), {"condition": "condition", "subject": "donor", "progress": False}
    usual = pyvalid.compare(counts, **design).methods_paragraph
    assert "left out 0 cells" in usual and "median of ratios" in usual
    assert [words for words in ("ambient", "compared with itself", "withheld", "set of genes") if words in usual] == []
    own = pyvalid.compare(counts, **design, size_factors="size", keep_artefacts=True).methods_paragraph
    assert "Size factors were given." in own and "doublets" not in own
