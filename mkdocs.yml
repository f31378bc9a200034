# The manual. Build it into site/ with `zensical build --strict`, or read it with `zensical serve`.
site_name: causalfair
use_directory_urls: false # The pages then open from disk.

theme:
  font: false # Nothing is loaded from other hosts.
  features: [content.code.copy, navigation.footer, navigation.sections]

extra_css: [extra.css]

validation:
  anchors: warn

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            # What all results share stands once, under Result. The rest serve the package itself.
            filters:
              - "!^_"
              - "!^(describe|to_frame|to_json|to_html|details)$"
              - "!^(shown|shown_frame|bind|unbound|of|refuse|parts|sentence|about_features)$"
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Start:
      - For auditors: tutorials/auditor.md
      - For researchers: tutorials/researcher.md
      - For model builders: tutorials/model-builder.md
      - Which notion to use: choosing.md
  - Bring data:
      - Graphs and data: data.md
      - Weights and clusters: sampling.md
      - Continuous columns: continuous.md
  - Audit:
      - Audits: audits.md
      - Groups and slices: groups.md
      - Explaining and closing a gap: pay.md
      - Predictions and gates: predictions.md
  - Hand over:
      - Reports: reports.md
      - Privacy: privacy.md
      - Command line: command-line.md
  - Explain:
      - Causation: causation.md
      - Effects on any graph: effects.md
      - Rules: rules.md
      - Situation testing: situation-testing.md
  - Simulate:
      - Generative models: generative-models.md
      - Studies: studies.md
  - Fix:
      - Fair models: fair-models.md
      - Recommendation: recommendation.md
      - Clustering: clustering.md
  - Check:
      - Methods and verdicts: methods.md
      - Calibration: calibration.md
      - Benchmarks: benchmarks.md
      - Limits: limits.md
  - Look up:
      - API:
          - Overview: api.md
          - Graphs and data: api/data.md
          - Audits: api/audits.md
          - Causation: api/causation.md
          - Discovery: api/discovery.md
          - Generative models and studies: api/generative.md
          - Fair models: api/models.md
          - Results and errors: api/results.md
      - Definitions: definitions.md
      - Bibliography: bibliography.md
      - Changelog: changelog.md
