"""Pages, composed of plots and the shared state, for JupyterLab and for a browser."""
