name: mine
channels:
  - conda-forge
dependencies:
  - python=3.7
  - cudatoolkit=10.1
  - cudnn=7.6
  - pip
  - pip:
      - tensorflow-gpu==1.14.0
