site_name: jaxsurv
site_description: Exact and smooth survival metrics for JAX
theme:
  name: material
  font: false
  features: [content.code.copy]
nav:
  - index.md
  - Guides:
      - evaluating.md
      - clinical.md
      - curves.md
      - training.md
      - uncertainty.md
      - censoring.md
      - inputs.md
      - devices.md
      - extending.md
      - migrating.md
  - To look up:
      - api.md
      - definitions.md
      - simulations.md
      - performance.md
      - gpu.md
      - architecture.md
validation:
  anchors: warn
  omitted_files: warn
markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [tools/return_types.py]
            heading_level: 3
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
            docstring_options:
              warn_missing_types: false
              returns_multiple_items: false
