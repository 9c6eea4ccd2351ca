"""From tables to figures, LaTeX and the page. Nothing here computes a statistic."""
