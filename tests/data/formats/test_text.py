import gzip

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyvalid import InputError, read_counts

CLEAN = "gene,c1,c2,c3\nActb,1,0,3\nSox2,0,4,1200\nNanog,2,2,0\n"
SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "space after comma": CLEAN.replace(",", ", "),
    "BOM": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "title": "Counts of run 7\n\n" + CLEAN,
    "padded title": "Counts,,,\nby Ann,2024,,\n" + CLEAN,
    "title with commas": "Counts, run 7, by Ann\n" + CLEAN,
    "title with other separators": "Counts, run 7, by Ann, 2024\n" + CLEAN.replace(",", ";"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "empty first column": "".join(f",{line}" for line in CLEAN.splitlines(keepends=True)),
    "3.0": CLEAN.replace(",3", ",3.0").replace("1200", "1.2e+03"),
    "3,0": CLEAN.replace(",", ";").replace(";3", ";3,0"),
    "write.table": '"c1" "c2" "c3"\n"Actb" 1 0 3\n"Sox2" 0 4 1200\n"Nanog" 2 2 0\n',
    "title above write.table": "Run 7\nc1\tc2\tc3\nActb\t1\t0\t3\nSox2\t0\t4\t1200\nNanog\t2\t2\t0\n",
    "row numbers": ",gene,c1,c2,c3\n1,Actb,1,0,3\n2,Sox2,0,4,1200\n3,Nanog,2,2,0\n",
    "annotation": "gene,type,c1,c2,c3\nActb,coding,1,0,3\nSox2,NA,0,4,1200\nNanog,coding,2,2,0\n",
    "totals": "gene,c1,c2,c3,Total\nActb,1,0,3,4\nSox2,0,4,1200,1204\nNanog,2,2,0,4\nTotal,3,6,1203,1212\n",
    "rows of labels": CLEAN.replace("Actb", "tissue,gut,gut,skin\nage,7,unknown,9\nActb"),
    "names last": "c1,c2,c3,gene\n1,0,3,Actb\n0,4,1200,Sox2\n2,2,0,Nanog\n",
    "HTSeq": CLEAN + "__no_feature,900,800,700\n",
    "featureCounts": "# Program:featureCounts\nGeneid\tChr\tStart\tEnd\tStrand\tLength\tc1\tc2\tc3\n"
    "Actb\t1;1\t5;9\t7;20\t+;+\t15\t1\t0\t3\nSox2\t3\t5\t9\t-\t5\t0\t4\t1200\nNanog\t6\t1\t8\t+\t8\t2\t2\t0\n",
}
REFUSED = {
    "is empty": "\n\n",
    "no genes' names": "c1,c2,c3\n1,0,3\n0,4,1200\n",
    "no table of counts": "gene,c1,c2\n",
    "no header": CLEAN.partition("\n")[2],
    "Line 3 .* has 5 fields, but the header has 4": CLEAN.replace("1200", "1,200"),
    "gene 'Sox2' has no count in cell 'c3'": CLEAN.replace(",1200", ""),
    "gene 'Sox2' has no count in cell 'c2'": CLEAN.replace(",4,", ",NA,"),
    "Line 3 .* '#DIV/0!'": CLEAN.replace("1200", "#DIV/0!"),
    "'1,200', whose comma": CLEAN.replace("1200", '"1,200"'),
    "'2.000'. If the point marks thousands": CLEAN.replace(",", ";").replace("1200", "2.000"),
    "Line 5 .*Exported.* has no counts": CLEAN + "Exported on Monday\n",
    "Duplicate cell names .*'c1'": CLEAN.replace("c3", "c1"),
    "Duplicate gene names .*'Actb'": CLEAN.replace("Nanog", "Actb"),
    "Gene number 2 .* has no name": CLEAN.replace("Sox2", ""),
    "'Sox2' has no count in cell 'c3'": CLEAN.replace("1200", "NaN"),
    r"0\.5": CLEAN.replace("1200", "5E-1"),
    "one name short": CLEAN.replace("c3", ""),
    "starts 'Id3'": CLEAN.partition("\n")[2].replace("Actb", "Id3"),
    "starts 'ENSG01'": "ENSG01,Actb,1,0,3\nENSG02,Sox2,0,4,1200\n",
    "made dates .*'Mar-01'": CLEAN.replace("Actb", "Mar-01").replace("Sox2", "Mar-01"),
    "made dates .*'43525'": "gene,c1\n43525,1\n43525,2\nActb,1\nSox2,1\nNanog,1\n",
    "NUL": CLEAN.replace("Sox2", "Sox2\0"),
}


@pytest.mark.parametrize("form", SAME)
def test_a_table_reads_the_same_however_it_was_saved(form, saved):
    counts = read_counts(saved(SAME[form]))
    assert list(counts.genes) == ["Actb", "Sox2", "Nanog"]
    assert list(counts.cells) == ["c1", "c2", "c3"]
    assert counts.matrix.toarray().tolist() == [[1, 0, 3], [0, 4, 1200], [2, 2, 0]]


@pytest.mark.parametrize("cause", REFUSED)
def test_a_table_that_cannot_be_trusted_is_refused_with_the_cause(cause, saved):
    with pytest.raises(InputError, match=cause):
        read_counts(saved(REFUSED[cause]))


@pytest.mark.parametrize("form", ["annotation", "totals", "HTSeq", "featureCounts"])
def test_whatever_is_left_out_is_reported(form, saved):
    lines = []
    read_counts(saved(SAME[form]), tell=lines.append)
    assert lines
    assert all(line.startswith("Left out") for line in lines)


def test_columns_of_text_give_the_symbols_and_tell_namesakes_apart(saved):
    counts = read_counts(saved("id,Gene Name,c1,c2\nE1,Actb,1,2\nE2,,3,4\n"))
    assert counts.symbols.fillna("?").to_dict() == {"E1": "Actb", "E2": "?"}
    counts = read_counts(saved("symbol,gene_id,c1,c2\nY_RNA,E1,1,2\nY_RNA,E2,3,4\n"))
    assert (list(counts.genes), counts.symbols) == (["Y_RNA_E1", "Y_RNA_E2"], None)


def test_a_chromosome_column_may_turn_to_letters_late(saved):
    rows = [f"G{at},{1 if at < 150 else 'X'},{at % 3},{at % 5}" for at in range(160)]
    assert list(read_counts(saved("\n".join(["gene,chrom,c1,c2", *rows]))).cells) == ["c1", "c2"]


def test_other_encodings_are_refused(saved):
    with pytest.raises(InputError, match="not UTF-8"):
        read_counts(saved(CLEAN, encoding="utf-16"))


def test_gzip_is_read_unless_cut_short(tmp_path):
    path, packed = tmp_path / "counts.csv.gz", gzip.compress(CLEAN.encode())
    path.write_bytes(packed)
    assert read_counts(path).matrix.sum() == 1212
    path.write_bytes(packed[:-12])
    with pytest.raises(InputError, match="ended before"):
        read_counts(path)


def test_a_very_wide_table(saved):
    cells = [f"cell_number_{number}" for number in range(12_000)]  # The header is past the csv module's field limit.
    counts = read_counts(saved("\t".join(cells) + "\nActb" + "\t1" * len(cells) + "\nSox2" + "\t0" * len(cells)))
    assert counts.matrix.sum(axis=1).tolist() == [12_000, 0]


AWKWARD = ["<script>", "=1+1", "NA", "1e5", "a$b$", "'); q('", "007", "a,b", 'a"b', "a;b", "a b", "#1", "Gène", "nan"]
names = st.lists(st.sampled_from(AWKWARD), min_size=1, max_size=6, unique=True)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(genes=names, cells=names, separator=st.sampled_from(",\t;"))
def test_names_stay_text(tmp_path_factory, genes, cells, separator):
    path = tmp_path_factory.getbasetemp() / "names.txt"
    pd.DataFrame(1, index=genes, columns=cells).to_csv(path, sep=separator, index_label="gene")
    counts = read_counts(path)
    assert (list(counts.genes), list(counts.cells)) == (genes, cells)


def test_a_row_of_batch_numbers_is_not_a_gene(tmp_path):
    (tmp_path / "counts.csv").write_text("gene,a,b\nBatch,1,2\nActb,5,7\n")
    said = []
    assert list(read_counts(tmp_path / "counts.csv", tell=said.append).genes) == ["Actb"]
    assert "'Batch'" in said[0]
