- id: otari-guardrails-validate
  name: Validate the guardrails in .otari/
  entry: otari guardrails validate --strict --repo-only
  language: python
  # A rule can break when a file that it names is moved, so every commit is checked.
  always_run: true
  pass_filenames: false
