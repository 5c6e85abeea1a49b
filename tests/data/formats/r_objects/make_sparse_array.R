# Writes the matrices of Bioconductor's SparseArray (3.19 or later) that test_sce.py reads: Rscript make_sparse_array.R
suppressPackageStartupMessages(library(SparseArray))

# The first column is stored without its values, which are all 1, and the third is not stored at all.
counts <- matrix(c(1L, 0L, 1L, 0L, 4L, 7L, 0L, 0L, 0L), 3, dimnames = list(c("Actb", "Sox2", "Nanog"), paste0("c", 1:3)))
saveRDS(as(counts, "SVT_SparseMatrix"), "svt.rds")
saveRDS(as(counts, "COO_SparseMatrix"), "coo.rds")
