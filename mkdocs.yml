site_name: bayesnoise
site_description: Bayesian regression whose noise level depends on the input
exclude_docs: "*.py"
hooks: [docs/hooks.py]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, toc.integrate]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

nav:
  - Overview: index.md
  - Tutorials:
      - first-fit.md
  - How-to:
      - shapes.md
      - bounds.md
      - measurements.md
      - assay.md
      - groups.md
      - series.md
      - surfaces.md
      - detail.md
      - tables.md
      - diagnostics.md
      - comparing.md
      - priors.md
      - scikit-learn.md
      - parallel.md
      - models.md
      - migrating.md
  - Reference:
      - formulas.md
      - methods.md
      - summary.md
      - plots.md
      - command-line.md
      - files.md
      - saving.md
      - limits.md
      - api.md
  - Explanation:
      - method.md
      - accuracy.md
      - performance.md
  - contributing.md
