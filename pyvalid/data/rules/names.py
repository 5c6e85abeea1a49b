"""What a name alone says about a row or a column. No list is complete, so screening.py looks at the numbers too."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

BARCODE = r"(?<![A-Z])[ACGT]{12,}(?![A-Z])"
# What a modality or an experiment of genes is called, beside one of antibodies or peaks.
RNA = re.compile(r"(?i)rna|gex|genes?|gene[ _.-]?expression|scrna(-?seq)?")
# Five digits tell a spike-in from the genes ERCC1 to ERCC8. R turns the hyphen into a dot, and Seurat into _.
# zUMIs puts a g in front.
ERCC = r"(?i)ERCC[-_. ]?(\d{5})(?!\d)"
_OTHER_SPIKE_INS = r"(?i)(?:^|[^a-z0-9])(?:SIRV|spike(?:[-_. ]?in)?)[-_. ]?\d"
# What HTSeq, STAR and featureCounts write beside the genes, and what R and Seurat make of those names.
_READ_TALLIES = (
    r"(?i)(?:X?[-_.]{2}|N[-_.]|[-_.])?"
    r"(?:no.?feature|ambiguous|too.low.aQual|not.aligned|alignment.not.unique|unmapped|multi.?mapp(?:ing|ed))"
    r"|unassigned(?:[-_. ][a-z_.-]+)?"
)
# Antibodies, hashtags and ATAC peaks. ADT1, adt-1 and CITED2 are genes.
_OTHER_ASSAYS = (
    r"[|.](?:p|st)AbO$|\(Ab\)$|_A[Bb]$|[-_.]PROT$|^(?:ADT|CITE|HTO)[-_.:]|^HTO\d|^CMO3\d\d$|^[Aa]nti[-_. ][A-Z]"
    r"|(?i:total.?seq|^(?:hash|sample.?)tag|^(?:adt|cite|hto)[-_.:][a-z]|[-_.](?:adt|cite|hto)$"
    r"|isotype.?(?:control|ctrl)|^IgG\w*[-_. ](?:control|ctrl|isotype)|^chr\w+[:_.-]\d{3,}[_.-]\d{3,}$)"
)
_MONTH = "(?:Jan|Feb|M[aä]r|Mrz|Apr|Sep|O[ck]t|Nov|De[cz])[a-z]*"
# 1-Mar, Mar-01, 2019-03-01, 01/03/2019, and the day's number since 1900.
_DATES = (
    rf"(?i)X?\d\d?[-/. ]+{_MONTH}(?:[-/. ]\d+)?|{_MONTH}[-/. ]\d\d"
    r"|\d{4}-\d\d-\d\d(?: .*)?|\d\d?[/.]\d\d?[/.]\d{2,4}"
)
_DAY_NUMBERS = r"[34]\d{4}"
_HEADINGS = (
    r"(?i)(?:^|[\W_])(?:gene|feature|transcript|symbol|name|id|cell|barcode|sample|index|ensembl|entrez|row|orf|locus"
    r"|probe|tag|mi.?rna)s?(?:gene)?(?:id|name|symbol|index|[\W_](?:ref|number|no))?s?[\W_]*$"
)
# Genes whose symbols spell the plural of ID.
_IDS = ["IDS", "Ids", "ids"]
_CLUSTERINGS = r"(?i)leiden|louvain|k.?means|snn.res"
_SUMMARIES = r"(?i)(?:^|[\W_])(?:(?:sub)?total|sum|mean|average|median|max|min)s?(?:$|[\W_])"

# A phrase describes genes or cells if it has a telling word, and all its other words are in these lists too. Words that
# are also gene symbols or usual sample names (Max, run, GC, pos) are not telling.
_JOINING = (
    "gene|feature|cell|transcript|tx|exon|exonic|rna|mrna|mol|molecule|n|no|nr|num|number|of|by|per|in|all|name|row|"
    "col|column|grand|log|raw|max|min|gc|pos|bp|kb|mt|mito|ribo|ercc|effective|eff|ncbi|hgnc|mgi|orig|seurat|factor|"
    "expressed|seq|cycle|point|run|is"
)
_TELLING = (
    "total|sum|mean|average|avg|median|count|umi|read|detected|percent|percentage|pct|fraction|id|index|batch|cluster"
)
_OF_GENES = "length|width|chr|chrom|chromosome|seqname|start|end|stop|strand|position|entrez|content|variance|cells"
_OF_CELLS = (
    "condition|group|plate|replicate|well|lane|age|sex|gender|donor|patient|subject|individual|sample|tissue|time|day|"
    "dose|treatment|genotype|stage|phase|type|label|ident|barcode|diameter|size|depth|library|libsize|genes|features|"
    "ngene|nfeature|mapped|aligned|sequenced|class|doublet|pseudotime|passage|score"
)
# Words with spaces, in lower case, joined by a mark, or too long for a symbol; and the axes of a plot.
_WORDS = [r"\s", r"^(?!mt[-:])[a-z]\D*$", r"^\D*[_#%]\D*$", r"^[A-Za-z.]{9,}$", r"(?i)^(?:t.?sne|umap|pca?)_\d+$"]
_MOST_UNLIKE = 24


def is_ercc(names: pd.Index) -> NDArray[np.bool_]:
    """Which names are those of ERCC spike-ins, in any of the usual spellings."""
    return _search(ERCC, names)


def is_spike_in(names: pd.Index) -> NDArray[np.bool_]:
    """Which names are those of ERCC, SIRV or numbered spike-ins."""
    return is_ercc(names) | _search(_OTHER_SPIKE_INS, names)


def is_other_assay(names: pd.Index) -> NDArray[np.bool_]:
    """Which names are those of features that are counted but are not RNA."""
    return _search(_OTHER_ASSAYS, names)


def is_read_tally(names: pd.Index) -> NDArray[np.bool_]:
    return np.asarray(names.str.fullmatch(_READ_TALLIES))


def describes_genes(names: pd.Index) -> NDArray[np.bool_]:
    """Which would-be cells are called something like ``Length``, ``start_position`` or ``total_counts``."""
    return _is_phrase(names, f"{_TELLING}|{_OF_GENES}")


def describes_cells(names: pd.Index) -> NDArray[np.bool_]:
    """Which would-be genes are called something like ``batch``, ``nCount_RNA`` or ``total mRNA mol``."""
    described = _is_phrase(names, telling := f"{_TELLING}|{_OF_CELLS}")
    # A short symbol can spell such words by chance, as Nid does.
    described[described] = names[described].str.fullmatch(f"(?i:{telling})|(?!(?:[A-Z]{{1,4}}|[A-Z][a-z]{{1,3}})$).*")
    return (described & ~names.isin(_IDS)) | _search(_CLUSTERINGS, names)


def mentions_summary(names: pd.Index) -> NDArray[np.bool_]:
    """Which names have a word such as 'total' among others, as ``total_ctrl`` and ``SumTreated`` do."""
    return _search(_SUMMARIES, names.map(_spaced))


def is_date(names: pd.Index) -> NDArray[np.bool_]:
    """Which gene symbols a spreadsheet has turned into dates."""
    among_symbols = names.str.isdigit().sum() < len(names) / 2
    return np.asarray(names.str.fullmatch(f"{_DATES}|{_DAY_NUMBERS}" if among_symbols else _DATES))


def is_heading(name: str) -> bool:
    """Whether the corner of a table heads a column of names, as ``GeneID`` does, and ``Id2`` and ``gene_A`` do not."""
    is_placeholder = re.fullmatch(r"|X|V1|Unnamed: 0", name)
    return bool(is_placeholder or (re.search(_HEADINGS, _spaced(name)) and name != _IDS[0]))


def unlike_genes(names: pd.Index) -> NDArray[np.bool_]:
    """Which names read as words where the rest are symbols or IDs. A common style, as lower case in flies, does not."""
    unlike = np.zeros(len(names), dtype=bool)
    unusual = np.flatnonzero(~names.str.fullmatch(r"[A-Z][A-Za-z0-9.-]{0,7}|[A-Z][A-Za-z]*\d[\w.-]*"))
    for pattern in _WORDS:
        if len(found := unusual[_search(pattern, names[unusual])]) <= _MOST_UNLIKE:
            unlike[found] = True
    return unlike & (unlike.sum() < len(names) / 2)


def unlike_cells(names: pd.Index) -> NDArray[np.bool_]:
    """Which names are built differently from nearly all others, as ``tx_len`` is among ``A1``, ``A2`` and ``B1``."""
    shapes = names.str.replace(BARCODE, "0", regex=True).str.replace(r"[^\W\d_]+", "a", regex=True)
    shapes = shapes.str.replace(r"\d+", "0", regex=True)
    alike = shapes.map(shapes.value_counts()).to_numpy(int)
    unlike = ~np.asarray(shapes.str.contains("0")) | ((alike <= 2) & (alike < alike.max() / 3))
    return unlike & (unlike.sum() <= min(_MOST_UNLIKE, len(names) / 2))


def _is_phrase(names: pd.Index, telling: str) -> NDArray[np.bool_]:
    word, gap = f"(?:{telling}|{_JOINING})s?", r"[\W_]*"
    phrase = rf"(?i)(?:X[._])?{gap}(?:{word}{gap})*(?:{telling})s?{gap}(?:{word}{gap})*"
    is_phrase = np.array(names.str.fullmatch(r"\D{1,40}"))  # Most names end here, which is quick.
    is_phrase[is_phrase] = names[is_phrase].str.fullmatch(phrase)
    return is_phrase


def _spaced(name: str) -> str:
    """'Gene Name' for 'GeneName'."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)


def _search(pattern: str, names: pd.Index) -> NDArray[np.bool_]:
    return np.fromiter(map(bool, map(re.compile(pattern).search, names.tolist())), bool, len(names))
