site_name: kantor
theme: readthedocs
nav:
  - index.md
  - install.md
  - choosing.md
  - conventions.md
  - migrating.md
  - gallery.md
  - Solvers: [inputs.md, exact.md, entropic.md, grids.md, graphs.md, gradients.md, gpu.md]
  - Layers:
      - losses.md
      - classify.md
      - adapt.md
      - mixtures.md
      - gan.md
      - pairwise.md
      - text.md
      - robust.md
      - metric_learning.md
      - geometry.md
      - stats.md
      - plot.md
  - The project: [speed.md, reference.md, internals.md, development.md]
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options: { docstring_style: numpy, show_source: false, show_root_heading: true }
