"""The names of the tools that a harness adds, and the form that providers accept."""

FINISH = "finish"
READ_SKILL = "read_skill"
RESERVED_TOOLS = (FINISH, READ_SKILL)
NAME_PATTERN = r"^[A-Za-z0-9_-]{1,64}$"
