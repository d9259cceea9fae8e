"""DBOS as an executor of `Runs`. A job is one DBOS workflow, and executes a leg of a run or what is left of one."""
