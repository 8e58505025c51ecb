site_name: plait
site_description: Automatic differentiation and neural networks for ordinary NumPy code

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]

exclude_docs: |
  examples/plait-example-plugin/
  __pycache__/

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true

validation:
  omitted_files: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [tools/fence_examples.py]
            show_source: false
            show_root_heading: true
            separate_signature: true
            merge_init_into_class: true
            filters: ["!^_", "^__call__$"]

nav:
  - Start:
      - index.md
      - installing.md
      - first-model.md
      - migrating.md
  - Gradients:
      - differentiating.md
      - engines.md
      - cached.md
      - native.md
      - meanings.md
      - coverage.md
  - Networks:
      - layers.md
      - losses.md
      - optimisers.md
      - training.md
      - checkpoints.md
      - pretrained.md
      - gpu.md
      - distributed.md
  - Extending:
      - writing-a-rule.md
      - writing-a-layer.md
      - writing-an-optimiser.md
      - writing-an-engine.md
      - kernels.md
  - About:
      - limits.md
      - performance.md
      - architecture.md
      - contributing.md
  - Reference:
      - reference/ad.md
      - reference/tracker.md
      - reference/cached.md
      - reference/rules.md
      - reference/nn.md
      - reference/optimisers.md
      - reference/train.md
      - reference/functors.md
      - reference/devices.md
