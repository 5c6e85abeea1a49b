"""Gene symbols beside ids."""

import pandas as pd


def with_symbols(table: pd.DataFrame, symbols: pd.Series | None) -> pd.DataFrame:
    """A table indexed by gene, with the symbols as its first column if there are any."""
    if symbols is None:
        return table
    return table.assign(symbol=symbols.reindex(table.index).fillna("").to_numpy())[["symbol", *table.columns]]
