# The same pins as ./run installs, for those who use conda:
#   micromamba create -f envs/environment.yaml
name: ctuq
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - -r requirements.txt
