site_name: plait
site_description: Automatic differentiation and neural networks for ordinary NumPy and SciPy code

use_directory_urls: false  # So that links work when site/ is opened with no server.
extra_css: [style.css]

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
            show_bases: false
            inherited_members: true
            docstring_section_style: list
            show_root_heading: true
            separate_signature: true
            merge_init_into_class: true
            filters: ["!^_", "^__call__$"]

nav:
  - Start:
      - Overview: index.md
      - installing.md
      - first-fit.md
      - first-model.md
      - migrating.md
  - Help:
      - errors.md
      - slow.md
      - glossary.md
  - Gradients:
      - differentiating.md
      - transforms.md
      - scipy.md
      - solvers.md
      - sparse.md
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
      - machine-code.md
  - About:
      - limits.md
      - performance.md
      - architecture.md
      - contributing.md
  - Reference:
      - ad: reference/ad.md
      - tracker: reference/tracker.md
      - cached: reference/cached.md
      - rules: reference/rules.md
      - solvers: reference/solvers.md
      - nn: reference/nn.md
      - optimisers: reference/optimisers.md
      - train: reference/train.md
      - functors: reference/functors.md
      - devices: reference/devices.md
      - compiler: reference/compiler.md
      - jit: reference/jit.md
      - cpu: reference/cpu.md
