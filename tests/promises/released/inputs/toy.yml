name: toy
channels:
  - conda-forge
dependencies:
  - python=3.11
  - toylib
  - pip:
      - toyflow-gpu==2.0
      - helper
