site_name: kantor
theme: readthedocs
nav:
  - index.md
  - inputs.md
  - exact.md
  - entropic.md
  - grids.md
  - graphs.md
  - gradients.md
  - losses.md
  - classify.md
  - adapt.md
  - mixtures.md
  - gan.md
  - pairwise.md
  - text.md
  - metric_learning.md
  - geometry.md
  - robust.md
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
