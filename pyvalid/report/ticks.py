"""Ticks for a log axis. Importing this loads Matplotlib."""

from typing import Any

from matplotlib import ticker


class RoundTicks(ticker.LogLocator):
    """About five round values, whether the axis spans a tenth of a decade or twenty."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        low, high = sorted((vmin, vmax))
        if high < 6 * low:
            return [tick for tick in ticker.MaxNLocator(4).tick_values(low, high) if tick > 0]
        room = self.axis.get_tick_space()  # type: ignore[union-attr]
        steps = (1,) if high > 150 * low else (1, 3) if high > 30 * low else (1, 2, 5)
        self.set_params(subs=steps, numticks=min(7, max(4, room)))
        return super().tick_values(low, high)
