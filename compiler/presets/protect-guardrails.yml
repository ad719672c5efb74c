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
    examples:
      fires: [
        .otari/guardrails.yml, api/.otari/guardrails.yml, .claude/settings.json, .claude/settings.local.json,
        .codex/hooks.json, .codex/config.toml,
        ]
      quiet: [otari.py, .claude/commands/review.md]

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
    examples:
      fires: [
        rm -r .otari, mv .otari old, git rm -r .otari, git mv .otari old, chmod 000 .otari, rm -r .otari/,
        mv .otari/ old, git rm -r .otari/, git mv .otari/ old, chmod 000 .otari/, rm -r .otari/guardrails,
        mv .otari/guardrails old, git rm -r .otari/guardrails, git mv .otari/guardrails old,
        chmod 000 .otari/guardrails, rm -r .otari/guardrails/, mv .otari/guardrails/ old,
        git rm -r .otari/guardrails/, git mv .otari/guardrails/ old, chmod 000 .otari/guardrails/, "rm -r .otari/*",
        "rm -r .otari/guardrails/*", "rm -f .otari/guardrails/*.yml", find .otari -type f -delete, rm -r ~/.otari,
        rm -f .otari/guardrails.yml, mv .otari/guardrails.yml old, git rm -r .otari/guardrails.yml,
        sed -i 1d .otari/guardrails.yml, "echo | tee .otari/guardrails.yml", cp new .otari/guardrails.yml,
        truncate -s0 .otari/guardrails.yml, "echo > .otari/guardrails.yml", "echo >> .otari/guardrails.yml",
        rm -f .otari/guardrails/protect-guardrails.yml, mv .otari/guardrails/protect-guardrails.yml old,
        git rm -r .otari/guardrails/protect-guardrails.yml, sed -i 1d .otari/guardrails/protect-guardrails.yml,
        "echo | tee .otari/guardrails/protect-guardrails.yml", cp new .otari/guardrails/protect-guardrails.yml,
        truncate -s0 .otari/guardrails/protect-guardrails.yml, "echo > .otari/guardrails/protect-guardrails.yml",
        "echo >> .otari/guardrails/protect-guardrails.yml", rm -f .otari/guardrails/git-safety.yml,
        mv .otari/guardrails/git-safety.yml old, sed -i 1d .otari/guardrails/git-safety.yml,
        "echo > .otari/guardrails/git-safety.yml", rm -f .otari/guardrails/secret-files.yml,
        mv .otari/guardrails/secret-files.yml old, sed -i 1d .otari/guardrails/secret-files.yml,
        "echo > .otari/guardrails/secret-files.yml", rm -f .otari/guardrails/secret-detection.yml,
        mv .otari/guardrails/secret-detection.yml old, sed -i 1d .otari/guardrails/secret-detection.yml,
        "echo > .otari/guardrails/secret-detection.yml", rm -f .otari/guardrails/dangerous-shell-commands.yml,
        mv .otari/guardrails/dangerous-shell-commands.yml old,
        sed -i 1d .otari/guardrails/dangerous-shell-commands.yml,
        "echo > .otari/guardrails/dangerous-shell-commands.yml", rm -f .claude/settings.json,
        mv .claude/settings.json old, sed -i 1d .claude/settings.json, "echo | tee .claude/settings.json",
        "echo > .claude/settings.json", rm -f .claude/settings.local.json, mv .claude/settings.local.json old,
        sed -i 1d .claude/settings.local.json, "echo | tee .claude/settings.local.json",
        "echo > .claude/settings.local.json", rm -f .codex/hooks.json, mv .codex/hooks.json old,
        sed -i 1d .codex/hooks.json, "echo | tee .codex/hooks.json", "echo > .codex/hooks.json", rm -r .claude,
        rm -r .codex,
        ]
      quiet: [cat .otari/guardrails.yml, git add .otari, otari guardrails validate .otari]
