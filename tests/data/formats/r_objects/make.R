# Writes the R objects that test_sce.py reads. Run it in this folder: Rscript make.R
suppressPackageStartupMessages(library(SingleCellExperiment))

cells <- c("c1", "NA", "1e5")
counts <- matrix(c(1L, 0L, 0L, 4L, 3L, 5L), nrow = 2, dimnames = list(c("G\u00e8ne", "'); q('"), cells))
spikes <- matrix(c(7, 1, 8, 0, 9, 2), nrow = 2, dimnames = list(c("RNA_1", "RNA_2"), cells))
about <- DataFrame(
  plate = factor(c("b", "a", "b")), dose = c(0.5, NA, 2), day = c(1L, NA, 3L), ok = c(TRUE, NA, FALSE),
  note = c("x", NA, "NA"), nested = I(matrix(1:6, nrow = 3))
)

sce <- SingleCellExperiment(
  list(logcounts = log1p(counts), counts = Matrix::Matrix(counts, sparse = TRUE)), colData = about
)
altExp(sce, "protein") <- SummarizedExperiment(list(counts = counts))
altExp(sce, "spike-ins") <- SummarizedExperiment(
  list(counts = spikes), rowData = DataFrame(id = rownames(spikes), amount = c(100, 12.5))
)
saveRDS(sce, "sce.rds")
save(sce, cells, file = "workspace.RData")
saveRDS(SummarizedExperiment(list(counts)), "summarized.rds")
saveRDS(counts, "matrix.rds")
saveRDS(as(Matrix::Matrix(counts, sparse = TRUE), "TsparseMatrix"), "triplets.rds")
saveRDS(as.data.frame(counts), "data_frame.rds")
saveRDS(replace(counts, 3, NA), "missing.rds")
saveRDS(SingleCellExperiment(list(counts = DelayedArray::DelayedArray(counts))), "delayed.rds")
saveRDS(list(a = counts, b = counts), "two.rds")

# Ordinary objects that rdata's own converter fails on, or misreads.
cluttered <- SingleCellExperiment(
  list(counts = counts),
  colData = DataFrame(
    named = factor(c(a = "v", b = NA, c = "u")), runs = Rle(c("a", "a", "b")),
    na_level = addNA(factor(c("u", NA, "u"))),
    row.names = cells
  ),
  metadata = list(step = function(x) x, tally = table(1:2, 3:4))
)
saveRDS(cluttered, "cluttered.rds")
blank_axes <- counts
names(dimnames(blank_axes)) <- c("", "")
saveRDS(as.table(blank_axes), "table.rds")
saveRDS(Matrix::Matrix(blank_axes, sparse = TRUE), "blank_axes.rds")
undeclared <- counts
Encoding(rownames(undeclared)) <- "unknown"
saveRDS(undeclared, "version_2.rds", version = 2)
with_names <- data.frame(gene = c("", rownames(counts)), rbind(0L, counts), check.names = FALSE, row.names = NULL)
saveRDS(with_names[2:3, ], "filtered_frame.rds")
saveRDS(setNames(as.data.frame(counts), c("c1", "c1", "c2")), "repeated.rds")
if (getRversion() >= "4.5") saveRDS(.Internal(wrap_meta(as.data.frame(counts), 0L, 0L)), "wrapped.rds")

# What analyses leave in an experiment: compiled functions, environments, raw vectors and references to packages.
analysed <- SingleCellExperiment(list(counts = counts))
trend <- local({
  knots <- c(a = 1, b = 2)
  compiler::cmpfun(function(x, f = function(y) y + 1) switch(class(x), numeric = for (i in x) f(i), knots))
})
nested <- Reduce(function(inner, level) new.env(parent = inner), 1:1500, new.env(parent = baseenv()))
metadata(analysed) <- list(
  trend = trend, model = glm(y ~ x, poisson, data.frame(x = 1:4, y = c(1, 3, 2, 6)), model = FALSE),
  bytes = structure(as.raw(1:5), note = "kept"), base = sum, namespace = .BaseNamespaceEnv,
  package = as.environment("package:stats"), weak = rlang::new_weakref(nested), nested = nested, again = nested
)
suppressWarnings(saveRDS(analysed, "analysed.rds", compress = "xz"))

with_spikes <- function(name, about) {
  sce <- SingleCellExperiment(list(counts = counts))
  altExp(sce, "ADT") <- SummarizedExperiment(list(counts = spikes), rowData = DataFrame(id = rownames(spikes), n = 1:2))
  altExp(sce, name) <- SummarizedExperiment(list(counts = spikes), rowData = about)
  sce
}
saveRDS(with_spikes("added", DataFrame(what = c("RNA_2", "RNA_1"), n = c(12.5, 100))), "spikes_reordered.rds")
saveRDS(with_spikes("spikes", DataFrame(what = c("RNA_2", "RNA_3"), n = c(12.5, 100))), "spikes_misnamed.rds")
with_protein <- SingleCellExperiment(
  list(counts = rbind(counts, CD3 = 900L)),
  rowData = DataFrame(Symbol = c("A", "B", "CD3"), Type = c("Gene Expression", "Gene Expression", "Antibody Capture"))
)
saveRDS(with_protein, "with_protein.rds")
saveRDS(list(abundance = counts / 3, counts = counts, countsFromAbundance = "no"), "tximport.rds")

saveRDS(with_spikes("spike-ins", DataFrame(id = rownames(spikes), mean = rowMeans(spikes))), "spikes_with_means.rds")
genes <- list(RNA = SummarizedExperiment(list(counts = counts)))
saveRDS(SingleCellExperiment(list(counts = spikes), altExps = genes, mainExpName = "ADT"), "antibodies_first.rds")

# What Seurat's as.SingleCellExperiment gives after SCTransform, with and without the main experiment's name.
corrected <- SingleCellExperiment(list(counts = 2L * counts), colData = about, mainExpName = "SCT")
saveRDS(corrected, "corrected_alone.rds")
altExp(corrected, "RNA") <- SingleCellExperiment(list(counts = counts))
saveRDS(corrected, "corrected_first.rds")
mainExpName(corrected) <- NULL
saveRDS(corrected, "unnamed_first.rds")

# Before Bioconductor 3.10: assays in a reference class, which SummarizedExperiment still defines, and isSpike()'s marks.
old <- SingleCellExperiment(list(counts = rbind(counts, spikes)))
int_elementMetadata(old)$is_spike_ERCC <- c(FALSE, FALSE, TRUE, TRUE)
int_elementMetadata(old)$is_spike_MT <- c(TRUE, FALSE, FALSE, FALSE)
metadata(old)$SpikeInput <- data.frame(name = c("RNA_2", "RNA_1"), amount = c(12.5, 100))
old@assays <- SummarizedExperiment:::.ShallowSimpleListAssays0(data = SimpleList(counts = rbind(counts, spikes)))
rm(".refClassDef", envir = old@assays@.xData)  # 120 kB of methods.
saveRDS(old, "before_3_10.rds", compress = "xz")
