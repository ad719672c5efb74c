# Personal data, by shape alone: no checksum is tested, so an order number can look like a card.
# Read what it logs, remove the patterns that you do not need, then change `on_fail` to `redact` or `block`.
mode: active
checks:
  - id: pii-output
    type: regex
    stage: output
    on_fail: log
    patterns: &personal-data
      # Email address, in Latin, Greek or Cyrillic letters. Once enforced, this holds a stream back by one word.
      # The first line leaves out the user `git`. The last leaves out `logo@2x.png` and `left-pad@1.3.0.tgz`.
      - |-
        (?x) (?: [0-9A-Za-zÀ-ӿḀ-ỿ.%+\-_]* (?:[0-9A-Za-zÀ-ӿḀ-ỿ.%+\-_--t]|[0-9A-Za-zÀ-ӿḀ-ỿ.%+\-_--i]t|[0-9A-Za-zÀ-ӿḀ-ỿ.%+\-_--g]it|[0-9A-Za-zÀ-ӿḀ-ỿ.%+\-_]git) | (?-u:\b)i?t )
        @(?: (?:[0-9]+[A-Za-zÀ-ӿḀ-ỿ--x]|[A-Za-zÀ-ӿḀ-ỿ]) [0-9A-Za-zÀ-ӿḀ-ỿ.-]* \.[A-Za-zÀ-ӿḀ-ỿ]{2,}
           | [0-9] [0-9A-Za-z.-]* \.(?i-u:com|net|org|edu|gov|info|biz|example|[a-z]{2})(?-u:\b) )
      # US Social Security number
      - '(?-u:\b)[0-8][0-9]{2}-[0-9]{2}-[0-9]{4}(?-u:\b)'
      # A card in groups: Visa, Mastercard, Maestro, Discover, UnionPay and JCB; then American Express and Diners Club
      - '(?-u:\b)(?:4[0-9]{3}|(?:5[1-5]|2[2-7]|6[25]|35)[0-9]{2}|64[4-9][0-9]|6011|5018|5020|5038|6304|6759|676[1-3])(?:[ -][0-9]{4}){3}(?:[ -][0-9]{3})?(?-u:\b)'
      - '(?-u:\b)3[046-9][0-9]{2}[ -][0-9]{6}[ -][0-9]{4,5}(?-u:\b)'
      # The same cards, and a UK mobile number, as one run of digits. Only the character before it tells such a run from
      # the end of `0.5333333333333333` or `run-4000000000000000`, so `redact` masks that character too.
      - |-
        (?x) (?: (?m:^) | [^0-9A-Za-z_.\n-] )
        (?: (?:4[0-9]{3}|(?:65|35)[0-9]{2}|64[4-9][0-9]|6011|5018|5020|5038|6304|6759|676[1-3]) [0-9]{12} (?:[0-9]{3})?
          | (?:5[1-5]|2[2-7])[0-9]{14} | 62[0-9]{14,17} | 3[47][0-9]{13} | 3[0689][0-9]{12}
          | 07[0-9]{9}
        ) (?-u:\b)
      # North American phone number, with separators. No area code ends in 11, and only 800 and 900 end in 00.
      - |-
        (?x) (?: \([2-9][0-9]{2}\)\x20?[0-9]{3}[\x20.-]
               | (?-u:\b) (?:[2-9](?:0[1-9]|1[02-9]|[2-9][0-9])|[89]00) (?:[\x20-][0-9]{3}[\x20-]|\.[0-9]{3}\.)
        ) [0-9]{4} (?-u:\b)
      # UK phone number, with separators
      - |-
        (?x) (?: (?:\(02[0-9]\)|(?-u:\b)02[0-9]) [\x20-][0-9]{4}[\x20-]?[0-9]{4}
               | (?:\(01[0-9]{2}\)|(?-u:\b)0[1378][0-9]{2}) [\x20-][0-9]{3}[\x20-]?[0-9]{4}
               | (?:\(01[0-9]{3}\)|(?-u:\b)0[17][0-9]{3}) [\x20-][0-9]{3}[\x20-]?[0-9]{3}
        ) (?-u:\b)
      # International phone number, also with a part in brackets
      - '(?-u:\B)\+[1-9](?:(?:[ -]?[0-9]){9,14}|[0-9]{0,2}[ -]?\([0-9]{1,4}\)(?:[ -]?[0-9]){6,12})(?-u:\b)'
      # IBAN, by the country's length: those that fill their last group of four, then the others
      - |-
        (?x) (?-u:\b)
        (?: BE [0-9]{2}(?:\x20?[0-9A-Z]{4}){3}
          | (?:AT|BA|EE|KZ|LT|LU|MN|XK) [0-9]{2}(?:\x20?[0-9A-Z]{4}){4}
          | (?:AD|CZ|ES|MD|PK|RO|SA|SE|SK|TN|VG) [0-9]{2}(?:\x20?[0-9A-Z]{4}){5}
          | (?:AL|AZ|BY|CY|DO|GT|HN|HU|LB|NI|PL|SV) [0-9]{2}(?:\x20?[0-9A-Z]{4}){6}
          | LC [0-9]{2}(?:\x20?[0-9A-Z]{4}){7}
        ) (?-u:\b)
      - |-
        (?x) (?-u:\b)
        (?: NO [0-9]{2}(?:\x20?[0-9A-Z]{4}){2}
          | (?:DK|FI|FK|FO|GL|MK|NL|SD|SI) [0-9]{2}(?:\x20?[0-9A-Z]{4}){3}
          | (?:AE|BG|BH|CH|CR|DE|GB|GE|GI|HR|IE|IL|IQ|LI|LV|ME|OM|RS|SO|TL|VA) [0-9]{2}(?:\x20?[0-9A-Z]{4}){4}
          | (?:BI|DJ|FR|GR|IS|IT|LY|MC|MR|PT|SM|ST|TR) [0-9]{2}(?:\x20?[0-9A-Z]{4}){5}
          | (?:BR|EG|JO|KW|MT|MU|PS|QA|SC|UA|YE) [0-9]{2}(?:\x20?[0-9A-Z]{4}){6}
          | RU [0-9]{2}(?:\x20?[0-9A-Z]{4}){7}
        ) \x20?[0-9A-Z]{1,3} (?-u:\b)
      # UK National Insurance number
      - '(?-u:\b)[A-CEGHJ-PR-TW-Z]{2} ?[0-9]{2} ?[0-9]{2} ?[0-9]{2} ?[A-D](?-u:\b)'
    examples: &personal-data-examples
      fires:
        - "Write to a@example.com"
        - SSN 123-45-6789
        - Visa 4111 1111 1111 1111
        - Amex 3782 822463 10005
        - Card 4111111111111111
        - "Call (212) 555-0100"
        - Call 07700 900123
        - Call +44 20 7946 0000
        - IBAN BE68 5390 0754 7034
        - IBAN GB82 WEST 1234 5698 7654 32
        - NI number AB 12 34 56 C
      quiet: ["2024-01-15 10:00:00 +0100", "react@18.2.0", Order 1700000000000, Score 0.5333333333333333]

  - id: pii-tool-output
    type: regex
    stage: tool_output
    on_fail: log
    patterns: *personal-data
    examples: *personal-data-examples
