"""The sources of several instruments, as if they were one."""
