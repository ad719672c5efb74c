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
      "Bash*", Monitor,
      # Codex
      shell, "shell_*", "*exec_command", write_stdin, exec,
      # Gemini CLI, Cursor and Copilot
      "*shell_command", "*run_terminal_cmd", "*terminal_command", "*run_in_terminal", "*runInTerminal",
      "bash*", "*powershell",
      # Agent frameworks and other agents
      sh, zsh, cmd, terminal, Terminal, ShellTool, "*run_command", "*execute_command", "*start_process",
      "*runCommand", "*executeCommand",
      # The same under a prefix: `mcp__server__bash`, `local_shell`, `container.exec`, `MCP:bash`, `executeBash`
      "*_bash", "*.bash", "*:bash", "*/bash", "*-bash", "*Bash", "*__bash_*",
      "*_shell", "*.shell", "*:shell", "*/shell", "*-shell", "*Shell", "*shell_exec", "*shell_execute",
      "*__exec", "*.exec", "*:exec", "*__sh", "*__terminal",
      # Not `*_exec`, which would also refuse `query_exec`
      "*container_exec", "*docker_exec", "*kubectl_exec", "*pod_exec", "*pods_exec", "*sandbox_exec", "*ssh_exec",
      "*code_exec",
      # Code runners, from which a shell is one call away
      "*code_interpreter", "*code_execution", "*execute_code", "*executeCode", "*run_code", "*run_python",
      "*execute_python", "*_repl", "*REPL", repl, "*runCode",
      ]
    examples:
      fires: [
        Bash, PowerShell, Monitor, shell, shell_command, exec_command, write_stdin, exec, run_shell_command, Shell,
        run_terminal_cmd, run_terminal_command, run_in_terminal, runInTerminal, bash, powershell, sh, zsh, cmd,
        terminal, Terminal, ShellTool, run_command, execute_command, start_process, mcp__box__bash, box.bash,
        "MCP:bash", box/bash, box-bash, mcp__box__Bash, "MCP:Bash", mcp__box__bash_run, local_shell, box.shell,
        "MCP:shell", box/shell, box-shell, mcp__box__Shell, "MCP:Shell", shell_exec, shell_execute, mcp__box__exec,
        container.exec, "MCP:exec", mcp__box__sh, mcp__box__terminal, code_interpreter, code_execution, execute_code,
        mcp__ide__executeCode, run_code, run_python, execute_python, python_repl, Python_REPL, js_repl, repl, runCode,
        executeBash, runCommand, executeCommand, container_exec, docker_exec, kubectl_exec, pod_exec, pods_exec,
        sandbox_exec, ssh_exec, code_exec,
        ]
      quiet: [Read, apply_patch, shellcheck, mcp__db__execute_query, mcp__db__query_exec]
