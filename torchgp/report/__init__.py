"""Pictures of a search: Plotly figures for Python, and the page that `torchgp report` writes."""
