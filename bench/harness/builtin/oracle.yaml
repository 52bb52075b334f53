# It has no command: a trial runs the task's own solution/solve.sh in place of one.
name: oracle
summary: runs each task's own solution, which should pass
