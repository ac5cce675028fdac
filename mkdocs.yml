site_name: torchgp
site_description: Genetic programming on tensors
theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from the network
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Overview: index.md
  - Tutorial:
      - tutorial.md
      - study.md
  - Guides:
      - search.md
      - knowledge.md
      - shapes.md
      - constants.md
      - global-fits.md
      - dynamics.md
      - reports.md
      - exports.md
      - long-runs.md
      - big-data.md
      - sweeps.md
      - operators.md
      - fitness.md
      - migrating.md
  - Reference:
      - command-line.md
      - python.md
      - settings.md
      - tables.md
      - files.md
      - model-files.md
      - benchmarks.md
  - Internals:
      - architecture.md
      - engine.md
      - refinement.md
      - guided-mutation.md
      - implicit-relations.md
