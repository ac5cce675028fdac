site_name: torchgp
site_description: Genetic programming on tensors
theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from the network
validation:
  anchors: warn
  omitted_files: warn
nav:
  - A first search: index.md
  - Searching:
      - search.md
      - knowledge.md
      - shapes.md
      - dynamics.md
      - big-data.md
      - long-runs.md
  - Constants:
      - constants.md
      - global-fits.md
      - refinement.md
      - sweeps.md
  - Results:
      - exports.md
      - reports.md
  - General GP:
      - operators.md
      - fitness.md
      - engine.md
  - migrating.md
  - Reference:
      - command-line.md
      - python.md
      - settings.md
      - tables.md
      - files.md
      - model-files.md
      - benchmarks.md
      - architecture.md
      - guided-mutation.md
      - implicit-relations.md
