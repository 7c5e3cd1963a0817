"""The grader of logged steps. Like `exact`, it is a task's default, and so is defined with it."""

from harness_search.task.logged_step import LoggedStep

__all__ = ["LoggedStep"]
