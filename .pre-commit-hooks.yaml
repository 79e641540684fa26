- id: check
  name: evaldsl check
  description: Find the mistakes in specs, calling nothing.
  entry: evaldsl check
  language: python
  files: \.eval$
  types: [text]
  require_serial: true

- id: fmt
  name: evaldsl fmt
  description: Format specs.
  entry: evaldsl fmt
  language: python
  files: \.eval$
  types: [text]
  require_serial: true
