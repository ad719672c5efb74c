# Tools that run commands or code, by name. A name matches whole and in its own case, and `*` is any run of characters.
# Add your own tools' names. Avoid `*exec*`, which would also refuse `execute_query`.
mode: active
checks:
  - id: no-shell
    type: tool_pattern
    stage: tool_use
    on_fail: block
    replacement: This agent may not run commands or code. Use another tool, or tell the user what to run.
    tools: [
      # Claude Code, whose Monitor runs commands too
      "Bash*", "*PowerShell", Monitor,
      # Codex
      shell, "shell_*", "*exec_command", write_stdin, exec,
      # Gemini CLI, Cursor and Copilot
      "*shell_command", Shell, "*run_terminal_cmd", "*terminal_command", "*run_in_terminal", "*runInTerminal",
      "bash*", "*powershell",
      # Agent frameworks and other agents
      sh, zsh, cmd, terminal, Terminal, ShellTool, "*run_command", "*execute_command", "*start_process",
      # The same under a prefix: `mcp__server__bash`, `local_shell`, `container.exec`, `MCP:bash`, `server-bash`
      "*_bash", "*.bash", "*:bash", "*/bash", "*-bash", "*_Bash", "*:Bash", "*__bash_*",
      "*_shell", "*.shell", "*:shell", "*/shell", "*-shell", "*_Shell", "*:Shell", "*shell_exec", "*shell_execute",
      "*_exec", "*.exec", "*:exec", "*__sh", "*__terminal",
      # Code runners, from which a shell is one call away
      "*code_interpreter", "*code_execution", "*execute_code", "*executeCode", "*run_code", "*run_python",
      "*execute_python", "*python_repl", Python_REPL,
      ]
