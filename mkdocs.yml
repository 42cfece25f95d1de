site_name: sttm
site_description: The state transition topic model, with exact samplers and a derivation checker

theme:
  name: material
  font: false
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections

# Pages link to files, so the built site opens from disk as well as from a server.
use_directory_urls: false

exclude_docs: |
  *.py
  __pycache__/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.arithmatex:
      generic: true
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

extra_css:
  - style.css

extra_javascript:
  - mathjax.js
  - https://unpkg.com/mathjax@3.2.2/es5/tex-mml-chtml.js

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
            merge_init_into_class: true
            line_length: 90
            members_order: source
            filters: ["!^_"]
            docstring_section_style: list
            docstring_options:
              returns_multiple_items: false

nav:
  - Start: index.md
  - Fitting:
      - walkthrough.md
      - fitting.md
      - options.md
      - reading.md
      - diagnostics.md
      - results.md
      - groups.md
      - report.md
      - comparing.md
      - prediction.md
      - format.md
  - Derivations:
      - model.md
      - checking.md
      - deriving.md
      - families.md
      - steps.md
      - planted-errors.md
      - notebooks.md
  - Samplers:
      - sampling.md
      - correctness.md
      - performance.md
      - devices.md
  - Reference:
      - cli.md
      - api.md
      - limits.md
      - architecture.md
