"""From accumulators to figures, and from those to JSON, the terminal and the page."""
