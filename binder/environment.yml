# repo2docker has no Python 3.15, so postBuild makes an environment that has, and start enters it.
channels:
  - conda-forge
dependencies:
  - micromamba
