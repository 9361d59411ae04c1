"""`stridewidgets export`: the lessons as web pages that need no network and no kernel."""
