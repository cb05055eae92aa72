site_name: indzoo
theme: readthedocs
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            heading_level: 3
            merge_init_into_class: true
            docstring_style: null
nav:
  - index.md
  - getting-started.md
  - Models: [tool-sr.md, sheet-defect-net.md, pool-hed.md, belt-cyclegan.md]
  - reviewing.md
  - your-data.md
  - labels.md
  - training.md
  - deployment.md
  - terms.md
  - papers.md
  - losses.md
  - benchmarks.md
  - speed.md
  - api.md
  - architecture.md
  - adding-a-model.md
