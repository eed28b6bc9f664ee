# conda env create -f environment.yml
# The core stack comes from conda-forge; pip adds the project and the rest of pyproject.toml.
name: hmwidgets
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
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
  - pip
  - pip:
      - -e .
