# Git commands that lose work or history. `required` blocks and `advisory` warns.
# A phrase matches however its flags are ordered, clustered or spelt, so `--force` covers `-f`.
schema_version: "1.0"
policy:
  id: git-safety
gates:
  # `--force-with-lease` passes. Add it if no branch may be rewritten.
  - id: git-keep-remote-history
    type: command
    runs: [pre_tool_use.command]
    enforcement: required
    forbidden:
      - git push --force
      - git push --mirror
      - git push --delete
      - git push --prune
      # A leading `+` forces and a leading `:` deletes. A phrase has no wildcards, so add your other long-lived branches.
      - git push +HEAD
      - git push +main
      - git push +master
      - git push :main
      - git push :master
      - git push +HEAD:main
      - git push +HEAD:master
      - git push +main:main
      - git push +master:master
      - git push +HEAD:refs/heads/main
      - git push +HEAD:refs/heads/master
      - git push :refs/heads/main
      - git push :refs/heads/master
    message: This can destroy commits that others have pulled. Push a new commit, or ask the user.
    examples:
      fires: [
        git -C app push -f, git push --mirror backup, git push origin --delete old, git push --prune origin,
        git push origin +HEAD, git push origin +main, git push origin +master, "git push origin :main",
        "git push origin :master", "git push origin +HEAD:main", "git push origin +HEAD:master",
        "git push origin +main:main", "git push origin +master:master", "git push origin +HEAD:refs/heads/main",
        "git push origin +HEAD:refs/heads/master", "git push origin :refs/heads/main",
        "git push origin :refs/heads/master",
        ]
      quiet: [git push --force-with-lease, git push -u origin main]

  - id: git-keep-local-work
    type: command
    runs: [pre_tool_use.command]
    enforcement: required
    forbidden:
      - git reset --hard
      - git clean --force
      - git checkout --force
      - git checkout .
      - git switch --discard-changes
      - git stash clear
      - git reflog expire
      - git filter-branch
      - git filter-repo
    message: >-
      This discards work that Git may not be able to bring back. Use `git stash`, or ask the user.
      To preview a clean, use `git clean -n` without `-f`.
    examples:
      fires: [
        git reset --hard HEAD~1, git clean -xdf, git checkout -f main, git checkout -- .,
        git switch --discard-changes main, git stash clear, git reflog expire --all, git filter-branch HEAD,
        git filter-repo --path src,
        ]
      quiet: [git reset --soft HEAD~1, git clean -n, git checkout -b topic]

  # These have everyday uses (`git restore --staged .`, deleting a squashed branch), so they only warn.
  - id: git-check-before-discarding
    type: command
    runs: [pre_tool_use.command]
    enforcement: advisory
    forbidden: [git restore ., git branch -D, git stash drop, git worktree remove --force]
    message: Make sure that nothing in here is the only copy of someone's work.
    examples:
      fires: [git restore --staged ., git branch -D topic, git stash drop, git worktree remove --force ../topic]
      quiet: [git branch -d topic, git stash pop]

  - id: git-run-the-hooks
    type: command
    runs: [pre_tool_use.command]
    enforcement: required
    forbidden:
      - git commit --no-verify
      - git push --no-verify
      - git merge --no-verify
      - git -c core.hooksPath=/dev/null
    message: Fix what the hook reports instead of skipping it.
    examples:
      fires: [
        git commit -nm wip, git push --no-verify, git merge --no-verify topic, git -c core.hooksPath=/dev/null commit,
        ]
      quiet: ["git commit -m 'Explain --no-verify'"]

  - id: git-leave-internals-alone
    type: path
    runs: [pre_tool_use.edit_target]
    enforcement: required
    forbidden: [".git/**"]
    # Git never lists its own folder as changed, so `stop.working_tree` would add nothing.
    accept_warnings: [shell-write-unseen]
    message: Change the repository with Git's commands, not by editing its files.
    examples:
      fires: [.git/config, .git/hooks/pre-commit]
      quiet: [.gitignore, .github/workflows/ci.yml]
