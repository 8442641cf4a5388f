site_name: tokenloom
site_description: "The data layer for SFT, DPO and pretraining: exact loss masks, packing and resuming."
site_dir: build/site
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__
not_in_nav: examples/
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.tabs]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: indigo}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: indigo}

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_options: {warn_missing_types: false}
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - index.md
      - installing.md
      - moving.md
      - upgrading.md
      - benchmarks.md
      - glossary.md
      - architecture.md
  - Tutorials:
      - tutorials/chat.md
      - tutorials/agents.md
      - tutorials/dpo.md
      - tutorials/cleaning.md
  - Guides:
      - Kinds of data:
          - guides/chat.md
          - guides/preference.md
          - guides/tokens.md
          - guides/text.md
          - guides/classification.md
          - guides/tagging.md
          - guides/cloze.md
          - guides/pairs.md
          - guides/speech.md
          - guides/molecules.md
      - Training:
          - guides/building.md
          - guides/loader.md
          - guides/training.md
          - guides/trainers.md
          - guides/recipes.md
          - guides/nemo.md
          - guides/scale.md
      - Improving the data:
          - guides/scoring.md
          - guides/selecting.md
          - guides/explorer.md
      - guides/extending.md
  - Reference:
      - reference/commands.md
      - reference/options.md
      - reference/input.md
      - reference/labels.md
      - reference/tokenizers.md
      - reference/templates.md
      - reference/findings.md
      - reference/limits.md
      - reference/store-format.md
      - Python API:
          - reference/api/building.md
          - reference/api/stores.md
          - reference/api/training.md
          - reference/api/scoring.md
          - reference/api/extending.md
