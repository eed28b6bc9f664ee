"""Hand a study to a reader: papermill reports, their HTML pages, JupyterLab and Binder."""
