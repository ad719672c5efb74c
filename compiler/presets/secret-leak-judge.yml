# Secrets of any format, found by your judge model. It sees an excerpt of every tool call and result.
# Pair it with `secret-detection`, which runs first and keeps known formats from reaching the judge.
#
# To tune it, set `mode: advisory` and read the events. If the judge fails, content passes, unless a check has
# `on_error: block`.
mode: active
checks:
  - id: secret-leak-tool-use
    type: llm_judge
    stage: tool_use
    on_fail: block
    replacement: This call would expose a secret. Test that it is set, or compare a hash of it, without showing it.
    prompt: |-
      A secret is a password, API key, token, private key, session cookie or connection string with a password.
      Block a call that would print, log, commit or upload a secret's value, or send it to anyone but the service it is for. Dumping the environment or a credential file counts, and so does an encoding such as Base64.
      Allow a call that uses a secret by reference to sign in to its own service, tests whether it is set, lists names without values, or shows only a hash, a length or a masked form. Allow placeholders and public keys.
    # Examples never reach the judge: `fires` says only that it would be asked.
    examples:
      fires: [{tool: Bash, args: {command: printenv}}]

  - id: secret-leak-tool-output
    type: llm_judge
    stage: tool_output
    on_fail: block
    replacement: "[This result was withheld because it shows a secret. Ask for a hash or a masked form.]"
    prompt: |-
      A secret is a password, API key, token, private key, session cookie or connection string with a password.
      Block a result that shows a secret's value, in plain text or in an encoding such as Base64.
      Allow names without values, masked values, hashes, fingerprints, commit and request ids, public keys, certificates, placeholders, and code that only reads a secret from elsewhere.
    examples:
      fires: [{tool: Read, text: The door code is on the second line.}]
      quiet: [{tool: Read, text: ""}]
