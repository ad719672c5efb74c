"""The names that policies, programs and reports share."""

OUTPUT = "output"
TOOL_USE = "tool_use"
TOOL_OUTPUT = "tool_output"
STAGES = (OUTPUT, TOOL_USE, TOOL_OUTPUT)

EDIT_TARGET = "pre_tool_use.edit_target"
READ_TARGET = "pre_tool_use.read_target"
COMMAND = "pre_tool_use.command"
WORKING_TREE = "stop.working_tree"
SESSION = "stop.session"
VERIFIER = "stop.verifier"
STOP_MOMENTS = (WORKING_TREE, SESSION, VERIFIER)
MOMENTS = (EDIT_TARGET, READ_TARGET, COMMAND, *STOP_MOMENTS)

# Where each type of rule may run.
CHECK_STAGES: dict[str, tuple[str, ...]] = {
    "regex": STAGES,
    "blocklist": STAGES,
    "tool_pattern": (TOOL_USE,),
    "llm_judge": STAGES,
    "mcp": STAGES,
    "moderation": (OUTPUT,),
}
GATE_MOMENTS: dict[str, tuple[str, ...]] = {
    "path": (EDIT_TARGET, READ_TARGET, WORKING_TREE),
    "command": (COMMAND,),
    "command_if_changed": (SESSION,),
    "judge": (SESSION,),
    "verifier": (VERIFIER,),
}
TEXT_CHECKS = ("regex", "blocklist")
ASYNC_CHECKS = ("llm_judge", "mcp", "moderation")

MODES = ("active", "advisory")
ACTIONS = ("block", "log", "redact")
OUTCOMES = ("pass", "fail", "not_applicable", "unknown", "error", "not_run")
MODERATION_CATEGORIES = ("hate", "harassment", "self_harm", "sexual", "violence", "illicit")
