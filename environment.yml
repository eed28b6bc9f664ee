# conda env create -f environment.yml
# conda-forge has no numba for this Python yet, so pip installs the stack that pyproject.toml lists.
name: hmwidgets
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.15
  - pip
  - pip:
      - -e .
