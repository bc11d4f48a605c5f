"""report.html: one page, with nothing loaded from elsewhere, that says how good a model is."""
