site_name: hlmgrowth
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - tutorial.md
  - coming-from.md
  - How to:
      - models.md
      - data-files.md
      - inference.md
      - which-method.md
      - structures.md
      - three-levels.md
      - survey.md
      - generalized.md
      - dask.md
      - manuscript.md
      - command.md
  - Methods:
      - methods.md
      - methods-inference.md
      - methods-structures.md
      - methods-survey.md
      - methods-generalized.md
  - Look up:
      - reference.md
      - combinations.md
      - limits.md
      - performance.md
      - architecture.md
exclude_docs: '*.py'
