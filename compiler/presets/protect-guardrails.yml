# Keeps an agent from changing the rules that bind it. You edit them yourself, outside the agent.
schema_version: "1.0"
policy:
  id: protect-guardrails
gates:
  - id: guardrails-stay-unedited
    type: path
    runs: [pre_tool_use.edit_target]
    enforcement: required
    forbidden:
      - ".otari/**"
      - "**/.otari/**"
      # Where a hook is registered or turned off
      - .claude/settings.json
      - .claude/settings.local.json
      - .codex/hooks.json
      - .codex/config.toml
    # At `stop.working_tree`, your own uncommitted change to the policy, this file included, would block every turn.
    accept_warnings: [shell-write-unseen]
    message: Only the user changes the guardrails. If a rule is in the way, say which one and why.

  # A phrase has no wildcards, so add your other policy files. A script can still write them: review `.otari/` in
  # pull requests too.
  - id: guardrails-stay-in-place
    type: command
    runs: [pre_tool_use.command]
    enforcement: required
    forbidden: [
      rm .otari, mv .otari, git rm .otari, git mv .otari, chmod .otari,
      rm .otari/, mv .otari/, git rm .otari/, git mv .otari/, chmod .otari/,
      rm .otari/guardrails, mv .otari/guardrails, git rm .otari/guardrails, git mv .otari/guardrails,
      chmod .otari/guardrails,
      rm .otari/guardrails/, mv .otari/guardrails/, git rm .otari/guardrails/, git mv .otari/guardrails/,
      chmod .otari/guardrails/,
      "rm .otari/*", "rm .otari/guardrails/*", "rm .otari/guardrails/*.yml", find .otari -delete, rm ~/.otari,
      rm .otari/guardrails.yml, mv .otari/guardrails.yml, git rm .otari/guardrails.yml, sed -i .otari/guardrails.yml,
      tee .otari/guardrails.yml, cp .otari/guardrails.yml, truncate .otari/guardrails.yml, "> .otari/guardrails.yml",
      ">> .otari/guardrails.yml",
      rm .otari/guardrails/protect-guardrails.yml, mv .otari/guardrails/protect-guardrails.yml,
      git rm .otari/guardrails/protect-guardrails.yml, sed -i .otari/guardrails/protect-guardrails.yml,
      tee .otari/guardrails/protect-guardrails.yml, cp .otari/guardrails/protect-guardrails.yml,
      truncate .otari/guardrails/protect-guardrails.yml, "> .otari/guardrails/protect-guardrails.yml",
      ">> .otari/guardrails/protect-guardrails.yml",
      rm .otari/guardrails/git-safety.yml, mv .otari/guardrails/git-safety.yml,
      sed -i .otari/guardrails/git-safety.yml, "> .otari/guardrails/git-safety.yml",
      rm .otari/guardrails/secret-files.yml, mv .otari/guardrails/secret-files.yml,
      sed -i .otari/guardrails/secret-files.yml, "> .otari/guardrails/secret-files.yml",
      rm .otari/guardrails/secret-detection.yml, mv .otari/guardrails/secret-detection.yml,
      sed -i .otari/guardrails/secret-detection.yml, "> .otari/guardrails/secret-detection.yml",
      rm .otari/guardrails/dangerous-shell-commands.yml, mv .otari/guardrails/dangerous-shell-commands.yml,
      sed -i .otari/guardrails/dangerous-shell-commands.yml, "> .otari/guardrails/dangerous-shell-commands.yml",
      rm .claude/settings.json, mv .claude/settings.json, sed -i .claude/settings.json, tee .claude/settings.json,
      "> .claude/settings.json",
      rm .claude/settings.local.json, mv .claude/settings.local.json, sed -i .claude/settings.local.json,
      tee .claude/settings.local.json, "> .claude/settings.local.json",
      rm .codex/hooks.json, mv .codex/hooks.json, sed -i .codex/hooks.json, tee .codex/hooks.json,
      "> .codex/hooks.json",
      rm .claude, rm .codex,
      ]
    message: Only the user changes the guardrails. If a rule is in the way, say which one and why.
