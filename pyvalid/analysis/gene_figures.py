from pyvalid.analysis.calls.figures import name_genes as name_genes
