site_name: kantor
theme: readthedocs
nav:
  - index.md
  - inputs.md
  - exact.md
  - entropic.md
  - mixtures.md
  - grids.md
  - gradients.md
  - adapt.md
  - losses.md
  - classify.md
  - geometry.md
  - stats.md
  - plot.md
  - gpu.md
  - speed.md
  - reference.md
  - internals.md
  - development.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options: { docstring_style: numpy, show_source: false, show_root_heading: true }
