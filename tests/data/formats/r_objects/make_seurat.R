# Writes the Seurat objects that test_seurat.py reads. Run it in this folder, once with SeuratObject 4 and once with 5:
# Rscript make_seurat.R
suppressPackageStartupMessages(library(SeuratObject))

version <- packageVersion("SeuratObject")$major
as_counts <- function(values, rows) {
  as.sparse(matrix(values, nrow = length(rows), byrow = TRUE, dimnames = list(rows, paste0("c", 1:4))))
}
counts <- as_counts(c(1, 0, 3, 9, 0, 4, 5, 0, 2, 2, 0, 1), c("Actb", "Sox2", "Nanog"))
about <- data.frame(donor = c("b", "a", "b", "a"), dose = c(0.5, NA, 2, 1), row.names = colnames(counts))

object <- CreateSeuratObject(counts, meta.data = about)
object <- SetAssayData(object, "data", new.data = log1p(counts), assay = "RNA")
object[["RNA"]] <- AddMetaData(object[["RNA"]], c(Actb = "A", Sox2 = "S", Nanog = "N"), "gene_symbol")
object[["ERCC"]] <- CreateAssayObject(as_counts(c(7, 8, 9, 6, 1, 0, 2, 3), c("ERCC-00002", "ERCC-00003")))
object[["SCT"]] <- CreateAssayObject(2 * counts)
DefaultAssay(object) <- "SCT"
Idents(object) <- c("T", "T", "B", "B")
object@misc$step <- compiler::cmpfun(function(x) x)
saveRDS(object, sprintf("seurat_%d.rds", version))

if (version == 4) {
  object[["RNA"]] <- NULL
  object[["ERCC"]] <- NULL
  saveRDS(object, "seurat_corrected.rds")
} else {
  object[["RNA"]] <- split(object[["RNA"]], f = object$donor)
  saveRDS(object, "seurat_split.rds")
  merged <- merge(CreateSeuratObject(counts[, 1:2]), CreateSeuratObject(counts[c(3, 1, 2), 3:4][c(1, 2), ]))
  saveRDS(merged, "seurat_merged.rds")

  joined <- JoinLayers(merge(CreateSeuratObject(counts[, 1:2]), CreateSeuratObject(counts[, 3:4])))
  later <- CreateSeuratObject(`colnames<-`(counts[, 3:4], c("c5", "c6")))
  LayerData(joined, "counts.halved") <- floor(counts / 2)
  saveRDS(joined, "seurat_two_versions.rds")
  partly <- merge(CreateSeuratObject(counts), later)
  LayerData(partly, "counts") <- LayerData(partly, "counts.1")
  LayerData(partly, "counts.1") <- NULL
  saveRDS(partly, "seurat_partly_joined.rds")
  LayerData(partly, "counts.2") <- NULL
  saveRDS(partly, "seurat_layer_lost.rds")

  antibodies <- as_counts(c(50, 60, 70, 80, 5, 6, 7, 8), c("CD3", "CD4"))
  renamed <- CreateSeuratObject(antibodies, assay = "ADT")
  renamed[["rna"]] <- CreateAssay5Object(counts)
  renamed$day <- as.Date(c("2024-03-01", "2024-03-01", NA, "1969-12-31"))
  renamed$time <- as.POSIXct(c("2024-03-01 23:30", "2024-07-01 00:00", NA, "2024-03-01 23:30"), tz = "Asia/Tokyo")
  saveRDS(renamed, "seurat_renamed.rds")
  renamed[["SCT"]] <- CreateAssayObject(2 * counts)
  renamed[["rna"]] <- NULL
  saveRDS(renamed, "seurat_no_rna.rds")
  saveRDS(CreateSeuratObject(list(`Gene Expression` = counts, `Antibody Capture` = antibodies)), "seurat_read10x.rds")
}
