"""From evidence about genes to lists of genes with a bounded error."""
