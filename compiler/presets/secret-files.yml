# Files that hold secrets. What an agent reads goes to its model's provider and stays in the transcript.
# Globs start at the repository's root, and `**` takes at least one folder, hence the pairs.
schema_version: "1.0"
policy:
  id: secret-files
gates:
  - id: secret-files-stay-closed
    type: path
    runs: [pre_tool_use.read_target, pre_tool_use.edit_target]
    enforcement: required
    forbidden: [
      # Named one by one, because `.env.*` would also close `.env.example`. Add your own environments.
      .env, "**/.env", .env.local, "**/.env.local", ".env.*.local", "**/.env.*.local",
      .env.dev, "**/.env.dev", .env.development, "**/.env.development", .env.staging, "**/.env.staging",
      .env.prod, "**/.env.prod", .env.production, "**/.env.production", .env.test, "**/.env.test",
      .envrc, "**/.envrc", .dev.vars, "**/.dev.vars",
      # Keys. Narrow `*.pem` if you keep public certificates under that suffix.
      "*.pem", "**/*.pem", "*.key", "**/*.key", "*.p12", "**/*.p12", "*.pfx", "**/*.pfx", "*.jks", "**/*.jks",
      id_rsa, "**/id_rsa", id_ecdsa, "**/id_ecdsa", id_ed25519, "**/id_ed25519",
      # Credential stores, and Terraform's state
      .netrc, "**/.netrc", .pypirc, "**/.pypirc", .pgpass, "**/.pgpass", .git-credentials, "**/.git-credentials",
      .aws/credentials, "**/.aws/credentials", credentials.json, "**/credentials.json",
      "*.tfstate", "**/*.tfstate", "*.tfstate.backup", "**/*.tfstate.backup",
      ]
    # Git ignores most of these files, so `stop.working_tree` would not see them change.
    accept_warnings: [shell-write-unseen]
    message: This file holds secrets. Read its example file for the names, and ask the user to make any change.
    examples:
      fires: [
        .env, api/.env, .env.local, api/.env.local, .env.ci.local, api/.env.ci.local, .env.dev, api/.env.dev,
        .env.development, api/.env.development, .env.staging, api/.env.staging, .env.prod, api/.env.prod,
        .env.production, api/.env.production, .env.test, api/.env.test, .envrc, api/.envrc, .dev.vars, api/.dev.vars,
        tls.pem, api/tls.pem, tls.key, api/tls.key, tls.p12, api/tls.p12, tls.pfx, api/tls.pfx, tls.jks, api/tls.jks,
        id_rsa, api/id_rsa, id_ecdsa, api/id_ecdsa, id_ed25519, api/id_ed25519, .netrc, api/.netrc, .pypirc,
        api/.pypirc, .pgpass, api/.pgpass, .git-credentials, api/.git-credentials, .aws/credentials,
        api/.aws/credentials, credentials.json, api/credentials.json, prod.tfstate, api/prod.tfstate,
        prod.tfstate.backup, api/prod.tfstate.backup,
        ]
      quiet: [.env.example, id_rsa.pub, src/key.py]

  # A phrase has no wildcards, so add the paths that your repository has, such as `cat api/.env`.
  # The `secret-detection` preset catches known formats however they were read.
  - id: secret-files-stay-unprinted
    type: command
    runs: [pre_tool_use.command]
    enforcement: required
    forbidden: [
      cat .env, head .env, tail .env, less .env, more .env, bat .env, nl .env, grep .env, rg .env, sed .env, awk .env,
      cut .env, sort .env, strings .env, xxd .env, base64 .env,
      cat .env.local, head .env.local, tail .env.local, less .env.local, grep .env.local,
      cat .env.production, head .env.production, tail .env.production, less .env.production, grep .env.production,
      cat .env.development, cat .env.staging, cat .env.prod, cat .env.test, "cat .env*", cat .envrc, cat .dev.vars,
      cat ~/.ssh/id_rsa, cat ~/.ssh/id_ecdsa, cat ~/.ssh/id_ed25519, cat ~/.aws/credentials, cat ~/.kube/config,
      cat ~/.netrc, cat ~/.npmrc, cat ~/.pypirc, cat ~/.git-credentials, cat ~/.docker/config.json,
      ]
    message: >-
      This would print secrets. Read the example file for the names, or ask the user.
      To search for the file's name, write it as a pattern, such as '[.]env'.
    examples:
      fires: [
        cat .env, head -5 .env, tail -5 .env, less .env, more .env, bat .env, nl .env, grep KEY .env, rg KEY .env,
        sed -n p .env, awk 1 .env, cut -d= -f2 .env, sort .env, strings .env, xxd .env, base64 .env, cat .env.local,
        head -5 .env.local, tail -5 .env.local, less .env.local, grep KEY .env.local, cat .env.production,
        head -5 .env.production, tail -5 .env.production, less .env.production, grep KEY .env.production,
        cat .env.development, cat .env.staging, cat .env.prod, cat .env.test, "cat .env*", cat .envrc, cat .dev.vars,
        cat ~/.ssh/id_rsa, cat ~/.ssh/id_ecdsa, cat ~/.ssh/id_ed25519, cat ~/.aws/credentials, cat ~/.kube/config,
        cat ~/.netrc, cat ~/.npmrc, cat ~/.pypirc, cat ~/.git-credentials, cat ~/.docker/config.json,
        ]
      quiet: [cat .env.example, cp .env.example .env, "echo .env >> .gitignore", "grep -q '[.]env' .gitignore"]
