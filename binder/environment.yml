# Not a link to ../environment.yml: pip reads its paths from this file's own folder.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - bokeh>=3.8
  - ipywidgets>=8.1
  - jupyterlab>=4.2
  - linkify-it-py<3
  - numba>=0.60
  - numpy>=2.2
  - pandas>=2.2
  - panel>=1.9
  - papermill>=2.6
  - scipy>=1.15
  - jupyter-server-proxy>=4.2
  - pip
  - pip:
      - -e ..
