# Personal data, by shape alone: no checksum is tested, so an order number can look like a card.
# Read what it logs, remove the patterns that you do not need, then change `on_fail` to `redact` or `block`.
mode: active
checks:
  - id: pii-output
    type: regex
    stage: output
    on_fail: log
    patterns: &personal-data
      # Email address. Once enforced, this holds a stream back by one word.
      - '[A-Za-z0-9._%+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,}'
      # US Social Security number
      - '(?-u:\b)[0-8][0-9]{2}-[0-9]{2}-[0-9]{4}(?-u:\b)'
      # Visa, Mastercard and Discover; then American Express
      - '(?-u:\b)(?:4[0-9]{3}|5[1-5][0-9]{2}|2[2-7][0-9]{2}|6011|65[0-9]{2})(?:[ -]?[0-9]{4}){3}(?-u:\b)'
      - '(?-u:\b)3[47][0-9]{2}[ -]?[0-9]{6}[ -]?[0-9]{5}(?-u:\b)'
      # North American phone number, with separators; then an international one
      - '(?:\([2-9][0-9]{2}\) ?|(?-u:\b)[2-9][0-9]{2}[ .-])[0-9]{3}[ .-][0-9]{4}(?-u:\b)'
      - '(?-u:\B)\+[1-9](?:[ -]?[0-9]){9,14}(?-u:\b)'
      # IBAN, for the larger European countries
      - '(?-u:\b)(?:AT|BE|CH|CZ|DE|DK|ES|FI|FR|GB|IE|IT|LU|NL|PL|PT|SE)[0-9]{2}(?: ?[0-9A-Z]{4}){3,6}(?: ?[0-9]{1,3})?(?-u:\b)'
      # UK National Insurance number
      - '(?-u:\b)[A-CEGHJ-PR-TW-Z]{2} ?[0-9]{2} ?[0-9]{2} ?[0-9]{2} ?[A-D](?-u:\b)'
    examples: &personal-data-examples
      fires:
        - "Write to a@example.com"
        - SSN 123-45-6789
        - Visa 4111 1111 1111 1111
        - Amex 3782 822463 10005
        - "Call (212) 555-0100"
        - Call +44 20 7946 0000
        - IBAN GB82 WEST 1234 5698 7654 32
        - NI number AB 12 34 56 C
      quiet: ["2024-01-15 10:00:00 +0100", "react@18.2.0", Order 1700000000000]

  - id: pii-tool-output
    type: regex
    stage: tool_output
    on_fail: log
    patterns: *personal-data
    examples: *personal-data-examples
